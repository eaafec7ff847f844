"""Logs each event as a line of JSON on standard error.

Other libraries' error messages may quote file names and SQL values, so only the types of their errors are logged.
"""

import logging
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from cytotriage.common.errors import CytotriageError


def describe(error: BaseException) -> str:
    """Returns a description of an error that is safe to log and to store."""
    if isinstance(error, CytotriageError):
        return str(error)
    cause = f" ({error.strerror})" if isinstance(error, OSError) and error.errno else ""
    return type(error).__name__ + cause


class _Formatter(JsonFormatter):
    def formatException(self, exc_info: Any) -> str:  # noqa: N802
        frames = traceback.extract_tb(exc_info[2])
        return " < ".join([describe(exc_info[1]), *(f"{Path(f.filename).name}:{f.lineno}" for f in frames[::-1])])

    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.args, tuple):
            record.args = tuple(describe(arg) if isinstance(arg, BaseException) else arg for arg in record.args)
        record.exc_text = None  # another handler may have filled it in
        return super().format(record)


def configure_logging(service: str, level: str = "info") -> None:
    handler = logging.StreamHandler()
    # Cloud Logging takes a line's level from `severity`.
    names = {"levelname": "severity", "name": "logger", "exc_info": "error"}
    fields = ["levelname", "message", "name"]
    handler.setFormatter(_Formatter(fields, rename_fields=names, static_fields={"service": service}, timestamp="time"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("cytotriage").setLevel(level.upper())
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # it logs URLs, and an upload's URL is a credential
    logging.captureWarnings(True)
    log = logging.getLogger(__name__)
    sys.excepthook = lambda kind, error, trace: log.critical("crashed", exc_info=(kind, error, trace))
    threading.excepthook = lambda hook: log.critical("a thread crashed", exc_info=hook.exc_value)
