"""What each thing is called in an export."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cytotriage.admin.verdicts import patient_finder
from cytotriage.cases.db.case_tables import Case, Scan
from cytotriage.training.patients import Key


@dataclass(frozen=True)
class Pseudonyms:
    """The pseudonyms of an export. Studies join exports by them, so no release may change one."""

    key: Key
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
