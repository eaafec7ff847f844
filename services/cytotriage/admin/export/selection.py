"""Chooses the cases of an export, names them by pseudonyms, and lists who is who for the laboratory."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from sqlalchemy import exists, func, select, true
from sqlalchemy.orm import Session

from cytotriage.admin.verdicts import patient_finder
from cytotriage.cases.db.case_tables import Analysis, Case, Scan, ScanState
from cytotriage.cases.db.database import batches
from cytotriage.cases.db.lab_tables import Attachment
from cytotriage.cases.orders.sheets import ACCESSION, read_accession
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.common.files import atomic_write
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.study.vocabulary import yes_or_no
from cytotriage.tables import read_table
from cytotriage.training.patients import PatientKey


@dataclass(frozen=True)
class Pseudonyms:
    """The pseudonyms of an export. Studies join exports by them, so no release may change one."""

    key: PatientKey
    patients: Mapping[str, str] = field(repr=False)
    """Patient ids by accession. A case that is not listed counts as a patient of its own."""

    @cached_property
    def listed_patient(self) -> Callable[[str], str | None]:
        return patient_finder(self.patients)

    @property
    def key_id(self) -> str:
        return self.key.pseudonym("K", "")

    def patient(self, case: Case) -> str:
        return self.key.patient_pseudonym(self.listed_patient(case.accession), case.accession)

    def case(self, case: Case) -> str:
        return self.key.pseudonym("C", case.accession)

    def scan(self, scan: Scan) -> str:
        return self.key.pseudonym("S", scan.id)

    def slide(self, case: Case, scan: Scan) -> str:
        """Returns a slide's file name, in the form `<patient>_<anything>` that training expects."""
        return f"{self.patient(case)}_{self.scan(scan)}"

    def reader(self, name: str) -> str:
        return self.key.pseudonym("R", name)

    def scanner(self, name: str) -> str:
        return self.key.pseudonym("M", name)

    def plate(self, readings_sha256: str) -> str:
        return self.key.pseudonym("Q", readings_sha256)


_LINK_COLUMNS = ("accession", "case", "patient", "scan", "scan_id", "file")
_CONSENT = re.compile(r"consent(ed)?(\b|_)(?![ _]?(notes?|comments?|by|type|version|taken by)$)", re.IGNORECASE)
_OBJECTION = re.compile(
    r"withdr[ae]w|opt(ed)?[ _-]?out|declined|refused|revoked|(no|not|without)[ _]consent", re.IGNORECASE
)
_WORD_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")  # as in ConsentStatus
_CODE = re.compile(r"\d\d?([.,]0+)?|[0 ./:T-]+")  # 2 may mean no, 99 unknown, and 0000-00-00 no date
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_GIVEN = re.compile(
    rf"x|given|signed|consented|obtained|v?\d[\d ./:T-]*|[\d .-]*{_MONTH}[ .,-]+\d[\d ,:]*", re.IGNORECASE
)
_ONLY_CONSENTED = "Every row of this table is exported, so remove those that must not be."


def read_accessions(path: Path) -> set[str]:
    """Reads the accessions to export. A table that hides a row, or shows one without consent, is refused."""
    table = read_table(path, [ACCESSION])
    table.require_no_hidden_rows()
    for column in table.columns():
        heading = _WORD_JOINT.sub(" ", column.name)
        if _OBJECTION.search(heading):
            column.parse_texts(_require_no_objection)
        elif _CONSENT.search(heading):
            column.parse_texts(_require_consent)
    return {*table.column(*ACCESSION).parse(read_accession)}


def _require_consent(text: str) -> None:
    """Refuses a cell that does not show consent. A date or a form's number counts as consent."""
    answer = yes_or_no(text)
    if not (answer or (answer is None and _GIVEN.fullmatch(text) and not _CODE.fullmatch(text))):
        raise ValueError(f"does not show consent. {_ONLY_CONSENTED}")


def _require_no_objection(text: str) -> None:
    if text and yes_or_no(text) is not False:
        raise ValueError(f"may mean that consent is withheld. {_ONLY_CONSENTED}")


@dataclass(frozen=True)
class Selection:
    cases: Sequence[Case]
    """Sorted by pseudonym, so that neither rows nor files' times reveal the order of arrival."""
    scans: dict[int | None, list[Scan]]
    """The scans of each case, by the case's id."""
    notes: list[str]

    @classmethod
    def of(cls, session: Session, accessions: set[str] | None, names: Pseudonyms) -> Self:
        """Selects the cases that have a result. If `accessions` is given, only those cases are considered."""
        analysed = exists().where(Scan.case_id == Case.id, Analysis.scan_id == Scan.id, Analysis.call.is_not(None))
        attached = exists().where(Attachment.case_id == Case.id, Attachment.withdrawal.is_(None))
        with_result = select(Case).where(analysed | attached)
        parts = [true()] if accessions is None else map(Case.accession.in_, batches([*accessions]))
        cases = sorted((case for part in parts for case in session.scalars(with_result.where(part))), key=names.case)
        if not cases:
            whose = "No case" if accessions is None else "None of the listed cases"
            raise RefusedError(Refusal.NOT_FOUND, f"{whose} has a result, so there is nothing to export.")
        scans: dict[int | None, list[Scan]] = {case.id: [] for case in cases}
        for ids in batches([*scans]):
            for scan in session.scalars(select(Scan).where(Scan.case_id.in_(ids)).order_by(Scan.id)):
                scans[scan.case_id].append(scan)
        caseless = select(func.count()).where(
            Scan.case_id.is_(None), Scan.state == ScanState.ANALYSED, ~Scan.is_dismissed
        )
        counts = {
            "Scans left out because they are held or have no accession": accessions is None
            and session.scalar(caseless),
            "Listed accessions that are unknown or have no result": accessions and len(accessions) - len(cases),
            "Cases with no listed patient, each taken for a patient of its own": names.patients
            and sum(not names.listed_patient(case.accession) for case in cases),
        }
        return cls(cases, scans, [f"{what}: {count:,}." for what, count in counts.items() if count])

    def write_links(self, path: Path, names: Pseudonyms) -> None:
        rows = []
        for case in self.cases:
            row = {"accession": case.accession, "case": names.case(case), "patient": names.patient(case)}
            of_scans = [{"scan": names.scan(s), "scan_id": s.id, "file": s.file} for s in self.scans[case.id]]
            rows += [row | of_scan for of_scan in of_scans or [{}]]
        with atomic_write(path) as file:
            Path(file.name).chmod(0o600)
            file.write(csv_text(rows, _LINK_COLUMNS).encode())
