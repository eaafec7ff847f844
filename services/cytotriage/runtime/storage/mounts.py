"""Detects a network share that is not mounted, which on Linux looks like an empty folder.

Windows needs no such check, because listing a disconnected share fails there.
"""

import os
import re
from pathlib import Path

from cytotriage.common.errors import Refusal, RefusedError

MOUNTED, CONFIGURED = Path("/proc/self/mounts"), Path("/etc/fstab")


def mounted() -> dict[Path, str]:
    """Returns the type of the file system at each mount point."""
    return {point: kind for point, kind in _read(MOUNTED) if kind != "autofs"}


def unmounted(present: dict[Path, str]) -> set[Path]:
    """Returns the mount points that /etc/fstab names, and at which nothing is mounted."""
    absent = (point for point, _ in _read(CONFIGURED) if point.is_absolute() and point not in present)
    return {Path(os.path.realpath(point)) for point in absent} - present.keys() if present else set()


def require_mounted(folder: Path) -> None:
    """Refuses a new or empty folder whose disk is not mounted, since its files would land on the wrong disk."""
    if folder.is_dir() and any(folder.iterdir()):
        return
    for point in unmounted(mounted()):
        if folder.resolve().is_relative_to(point):
            raise RefusedError(Refusal.NOT_FOUND, f"{folder} is on {point}, which is not mounted. Mount it first.")


def _read(table: Path) -> list[tuple[Path, str]]:
    try:
        lines = [line.split() for line in table.read_bytes().splitlines() if not line.lstrip().startswith(b"#")]
    except OSError:
        return []
    return [(Path(_unescaped(fields[1])), _unescaped(fields[2])) for fields in lines if len(fields) > 2]


def _unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda octal: bytes([int(octal[1], 8)]), field))
