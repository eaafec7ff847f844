"""A laboratory's own names and codes, from the TOML file of `--hl7-profile`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from cytotriage.errors import Refusal, RefusedError

DUAL_STAIN, METHYLATION = TESTS = "dual_stain", "methylation"
LOCAL = "L"
_SYSTEMS = {LOCAL: "urn:cytotriage:local", "LN": "http://loinc.org", "SCT": "http://snomed.info/sct"}
# No two in a row may be the same, or one result would read as another.
_DISTINCT = (
    TESTS,
    ("positive", "negative", "unsatisfactory"),
    ("methylation_positive", "methylation_negative", "methylation_invalid"),
    ("rescan", "restain", "no_action"),
    ("specimen", "self_collected"),
    ("call", "confirmed_cells", "action", "methylation_call", "methylation_score", "methylation_model"),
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


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Codes(_Strict):
    """All local: none of these is a LOINC or SNOMED code."""

    dual_stain: _Coded = Code("P16KI67", "p16/Ki-67 dual-stain cytology")
    call: _Coded = Code("DSCALL", "Dual-stain result")
    positive: _Coded = Code("POS", "Positive")
    negative: _Coded = Code("NEG", "Negative")
    unsatisfactory: _Coded = Code("UNSAT", "Unsatisfactory")
    confirmed_cells: _Coded = Code("DSCELLS", "Dual-stained cells confirmed by the signers")
    action: _Coded = Code("DSACTION", "Action requested")
    rescan: _Coded = Code("RESCAN", "Rescan")
    restain: _Coded = Code("RESTAIN", "Restain")
    no_action: _Coded = Code("NONE", "None")
    methylation: _Coded = Code("METH", "DNA methylation")
    methylation_call: _Coded = Code("METHCALL", "Methylation result")
    methylation_positive: _Coded = Code("POS", "Positive")
    methylation_negative: _Coded = Code("NEG", "Negative")
    methylation_invalid: _Coded = Code("INVALID", "No valid result")
    methylation_score: _Coded = Code("METHSCORE", "Methylation score")
    methylation_model: _Coded = Code("METHMODEL", "Methylation model")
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

    def test_of(self, ordered: str) -> str | None:
        """Until the laboratory names its dual stain, all that it sends here is taken for one."""
        named = next((test for test in TESTS if self.of(test).code.upper() == ordered.upper()), None)
        return named or (None if DUAL_STAIN in self.model_fields_set else DUAL_STAIN)


class Profile(_Strict):
    format_version: Literal[1] = 1
    sending_application: str = "CYTOTRIAGE"
    sending_facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""
    processing_id: Literal["P", "T", "D"] = "P"
    character_set: Literal["UNICODE UTF-8", "8859/1", "8859/2", "8859/15", "ASCII"] = "UNICODE UTF-8"
    accession_field: Literal["OBR-2", "OBR-3", "OBR-18", "OBR-20", "SPM-2.1", "SPM-2.2"] = "OBR-3"
    file_suffix: str = Field(".hl7", pattern=r"^\.\w{1,8}$")
    ack_timeout_s: float = Field(30, gt=0, le=45)  # well inside the outbox's claim
    codes: Codes = Codes()
    signers: dict[str, Annotated[list[str], BeforeValidator(_components)]] = {}
    """By user name: the laboratory's id, family name, given name and so on."""
    systems: dict[str, Annotated[str, Field(pattern=r"^\w+:\S+$")]] = {}
    """FHIR's URI for a coding system or an assigning authority of HL7."""

    def uri_of(self, system: str) -> str | None:
        return (_SYSTEMS | self.systems).get(system)

    def signer(self, user: str) -> list[str]:
        return next((person for name, person in self.signers.items() if name.lower() == user), [user])


def load_profile(path: Path | None) -> Profile:
    try:
        return Profile(**tomllib.loads(path.read_text("utf-8-sig")) if path else {})
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
    except (OSError, ValueError) as error:
        cause = f"it cannot be read as TOML in UTF-8 ({error})"
    raise RefusedError(Refusal.BAD_INPUT, f"{path}: {cause}.")
