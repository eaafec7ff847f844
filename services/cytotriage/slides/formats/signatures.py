"""Recognises slide formats: by content when a file is opened, and by suffix when a folder is searched."""

from pathlib import Path

from cytotriage.slides.refusals import describe_os_error

HEAD_BYTES = 4096
_TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Formats that nothing here reads. They are listed so that such a file is found and refused, not skipped.
UNSUPPORTED_SUFFIXES = frozenset({".isyntax", ".i2syntax", ".kfb", ".sdpc", ".vsi"})
MIRAX_SUFFIX = ".mrxs"
OPENSLIDE_SUFFIXES = frozenset({".czi", ".svslide", ".vms", ".vmu"})
TIFF_SUFFIXES = frozenset({".avs", ".bif", ".btf", ".ndpi", ".qptiff", ".scn", ".svs", ".tf2", ".tf8", ".tif", ".tiff"})
SLIDE_SUFFIXES = TIFF_SUFFIXES | OPENSLIDE_SUFFIXES | UNSUPPORTED_SUFFIXES | {MIRAX_SUFFIX}

_JUNK_NAMES = frozenset({"__macosx", "$recycle.bin", "@eadir", "dicomdir", "lost+found", "system volume information"})
_DICOM_MAGIC = slice(128, 132)


def is_tiff(head: bytes) -> bool:
    """Returns whether the bytes begin like a TIFF, even if there are too few for its whole magic number."""
    return any(magic.startswith(head[:4]) for magic in _TIFF_MAGICS)


def is_dicom(head: bytes) -> bool:
    return head[_DICOM_MAGIC] == b"DICM"


def is_dicom_file(path: Path) -> bool:
    """Recognises DICOM by suffix or by content, since archives often name the files by a number alone."""
    if path.suffix.lower() == ".dcm":
        return not path.is_dir()
    if path.suffix.lower() in SLIDE_SUFFIXES or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return is_dicom(file.read(_DICOM_MAGIC.stop))
    except PermissionError:
        return False


def list_folder(folder: Path) -> list[Path]:
    """Returns a folder's entries in order, without hidden files and those that operating systems leave behind."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise describe_os_error(error) from None
    return [path for path in entries if not is_junk(path.name)]


def is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _JUNK_NAMES
