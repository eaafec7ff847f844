"""Normalises cells and column names, so that different spellings compare equal."""

import re

from cytotriage.common.identifiers import capitals

MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", ".", "?", "missing", "unknown", "not done"}
_FILLERS = re.compile(r"[\s_.:*\-\u2010-\u2015\u200b\ufeff]+")


def fold(text: str) -> str:
    """Returns an identifier in capitals, without surrounding space or a spreadsheet's text marker (`'`, `="…"`)."""
    return without_text_marker(capitals(text).strip())


def without_text_marker(text: str) -> str:
    return text[2:-1].strip() if text[:2] == '="' and text[-1] == '"' else text.removeprefix("'")


def name_key(text: str) -> str:
    """Folds a name and removes its spaces and separators, so that `Patient ID` matches `patient_id`."""
    return _FILLERS.sub("", fold(text)) or fold(text)


def is_missing(text: str) -> bool:
    return text.lower() in MISSING
