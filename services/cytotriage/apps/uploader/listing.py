"""Lists the watched folder, opening no file. Paths are relative to it, so it may move or change its drive letter."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from cytotriage.slides.formats.signatures import is_junk

Stamp: TypeAlias = tuple[int, int]
"""A file's size in bytes and mtime in ns. Only equality counts, since the share's clock may be wrong."""


@dataclass
class FolderListing:
    """A folder's path is empty, or ends with a slash."""

    folders: dict[str, dict[str, Stamp]] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    """Files and subfolders that are there, but could not be examined."""

    def add(self, root: Path, folder: str, on_step: Callable[[], None]) -> list[str]:
        """List one folder, and give its subfolders."""
        files, subfolders = {}, []
        with os.scandir(root / folder) as entries:
            for entry in entries:
                on_step()
                if is_junk(entry.name):
                    continue
                try:
                    if entry.is_file():
                        files[entry.name] = stamp_of(entry.stat())
                    elif entry.is_dir():
                        subfolders.append(f"{folder}{entry.name}/")
                except FileNotFoundError:
                    continue
                except OSError:
                    self.unreadable.append(folder + entry.name)
        self.folders[folder] = files
        return subfolders


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns


def list_tree(root: Path, on_step: Callable[[], None]) -> FolderListing:
    """Raises OSError if the root itself cannot be listed."""
    listing = FolderListing()
    waiting, visited = sorted(listing.add(root, "", on_step)), {_identity(root)}
    for folder in waiting:
        try:
            # Links may form a loop. Going breadth first and in order finds each folder under the same name every time.
            if (identity := _identity(root / folder)) not in visited:
                visited.add(identity)
                waiting += sorted(listing.add(root, folder, on_step))
        except FileNotFoundError:
            continue
        except OSError:
            listing.unreadable.append(folder)
    return listing


def _identity(folder: Path) -> str:
    """Not the inode, which some shares make up."""
    return os.path.realpath(folder)
