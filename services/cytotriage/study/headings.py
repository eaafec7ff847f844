"""The headings by which a table's columns of slides, accessions and patients are found."""

_NUMBERED = "id", "number", "no", "nr", "#"
SLIDE_COLUMN = ("slide", "file", "path", "slide file", "file name", "scan")
ACCESSION_COLUMN = (
    "accession",
    *(f"{noun} {word}" for noun in ("accession", "case", "sample", "specimen", "lab") for word in _NUMBERED),
    "barcode",
)
PATIENT_COLUMN = (
    *(f"{noun} {word}".strip() for noun in ("patient", "subject", "participant") for word in (*_NUMBERED, "")),
    *("mrn", "pat id", "pid"),
)
