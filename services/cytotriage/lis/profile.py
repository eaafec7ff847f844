"""A laboratory's own names and codes, from the TOML file of `--hl7-profile`."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from cytotriage.common.calls import CALLS
from cytotriage.common.toml_files import StrictTable, read_toml
from cytotriage.lis import orders

DUAL_STAIN, METHYLATION = TESTS = "dual_stain", "methylation"
SPECIMENS = "cervical", "atrophic", "anal"
LOCAL = "L"
HL7_TERMS = "http://terminology.hl7.org/CodeSystem"
_SYSTEMS = {LOCAL: "urn:cytotriage:local", "LN": "http://loinc.org", "SCT": "http://snomed.info/sct"}
# The codes within each group must differ, or one result would read as another.
_DISTINCT = (
    TESTS,
    CALLS,
    ("methylation_positive", "methylation_negative", "methylation_invalid"),
    ("rescan", "restain", "no_action"),
    ("specimen", "self_collected"),
    ("call", "confirmed_cells", "action", "methylation_call", "methylation_score", "methylation_model", "pdf"),
)


class Code(NamedTuple):
    code: str
    text: str = ""
    system: str = LOCAL


def _components(text: Any) -> list[str]:
    if not isinstance(text, str) or not text.isprintable() or not text.partition("^")[0].strip():
        raise ValueError('must be text in quotes, such as "CODE^Name^L"')
    return [part.strip() for part in text.split("^")]


_Coded = Annotated[Code, BeforeValidator(_components)]


_Ordered = Literal["dual_stain", "methylation", "hpv_genotype", "self_collected", "cervical", "atrophic", "anal"]


class Codes(StrictTable):
    """The codes used in messages. The defaults are local codes: none is from LOINC or SNOMED."""

    dual_stain: _Coded = Code("P16KI67", "p16/Ki-67 dual-stain cytology")
    call: _Coded = Code("DSCALL", "Dual-stain result")
    positive: _Coded = Code("POS", "Positive")
    negative: _Coded = Code("NEG", "Negative")
    unsatisfactory: _Coded = Code("UNSAT", "Unsatisfactory")
    confirmed_cells: _Coded = Code("DSCELLS", "Dual-stained cells confirmed by the signers")
    action: _Coded = Code("DSACTION", "Repeat of the slide")
    rescan: _Coded = Code("RESCAN", "Rescan")
    restain: _Coded = Code("RESTAIN", "Restain")
    no_action: _Coded = Code("NONE", "Not requested")
    methylation: _Coded = Code("METH", "DNA methylation")
    methylation_call: _Coded = Code("METHCALL", "Methylation result")
    methylation_positive: _Coded = Code("POS", "Positive")
    methylation_negative: _Coded = Code("NEG", "Negative")
    methylation_invalid: _Coded = Code("INVALID", "No valid result")
    methylation_score: _Coded = Code("METHSCORE", "Methylation score")
    methylation_model: _Coded = Code("METHMODEL", "Methylation model")
    pdf: _Coded = Code("PDF", "Report as PDF")
    hpv_genotype: _Coded = Code("HPVGENO", "HPV genotype")
    specimen: _Coded = Code("LBC", "Liquid-based cytology sample")
    self_collected: _Coded = Code("SELF", "Self-collected sample")

    @model_validator(mode="after")
    def _are_distinct(self) -> Self:
        for names in _DISTINCT:
            if len({self.of(name).code.upper() for name in names}) < len(names):
                raise ValueError(f"{', '.join(names)} need different codes")
        return self

    def of(self, name: str) -> Code:
        code: Code = getattr(self, name)
        return code


class Profile(StrictTable):
    format_version: Literal[1] = 1
    sending_application: str = "CYTOTRIAGE"
    sending_facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""
    processing_id: Literal["P", "T", "D"] = "P"
    character_set: Literal["UNICODE UTF-8", "8859/1", "8859/2", "8859/15", "ASCII"] = "UNICODE UTF-8"
    accession_field: Literal["OBR-2", "OBR-3", "OBR-18", "OBR-20", "SPM-2.1", "SPM-2.2"] = "OBR-3"
    file_suffix: str = Field(".hl7", pattern=r"^\.\w{1,8}$")
    ack_timeout_s: float = Field(30, gt=0, le=45)  # well inside the outbox's lease on a message
    send_pdf: bool = False
    """Adds the report's PDF to each result, as an observation of type ED."""
    codes: Codes = Codes()
    order_codes: dict[str, _Ordered] = Field(default={})
    """The meaning of each extra code that orders may use, in addition to the codes in `codes`."""
    signers: dict[str, Annotated[list[str], BeforeValidator(_components)]] = Field(default={})
    """By user name: the laboratory's id, family name, given name and so on."""
    systems: dict[str, Annotated[str, Field(pattern=r"^\w+:\S+$")]] = Field(default={})
    """FHIR's URI for a coding system or an assigning authority of HL7."""

    @model_validator(mode="after")
    def _has_one_test_per_code(self) -> Self:
        for code, name in self.order_codes.items():
            if name in TESTS and self.meaning_of([[[code]]], TESTS) != name:
                raise ValueError(f"order_codes: {code} is already the code of another test")
        return self

    def meaning_of(self, coded: orders.Field | None, names: Collection[str]) -> str | None:
        """Returns which of the names a coded field stands for, by its code or else its alternate code."""
        known = [(self.codes.of(name).code, name) for name in names if name in Codes.model_fields]
        known += [(code, name) for code, name in self.order_codes.items() if name in names]
        given = filter(None, (orders.part(coded, place).upper() for place in (1, 4)))
        return next((name for each in given for code, name in known if code.upper() == each), None)

    def uri_of(self, system: str) -> str | None:
        table = re.fullmatch(r"HL7(\d{4})", system)
        return (_SYSTEMS | self.systems).get(system, f"{HL7_TERMS}/v2-{table[1]}" if table else None)

    def signer(self, user: str) -> list[str]:
        return next((person for name, person in self.signers.items() if name.lower() == user), [user])


def load_profile(path: Path | None) -> Profile:
    return read_toml(path, Profile)
