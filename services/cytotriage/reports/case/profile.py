"""A laboratory's letterhead, standard comments and statement, from the TOML file of `--report-profile`."""

import io
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from PIL import Image, ImageOps
from pydantic import BeforeValidator, Field, StringConstraints, ValidationInfo, field_validator

from cytotriage.common.toml_files import StrictTable, read_toml
from cytotriage.detection.models.bundle import shipped_bundle
from cytotriage.detection.models.card import BEFORE_THAT_AS, EVALUATED_AS
from cytotriage.reports.notices import report_notice
from cytotriage.study.vocabulary import lists_hpv16_or_18
from cytotriage.v1.cases_pb2 import Report
from cytotriage.v1.result_pb2 import Model

# About 300 dpi as printed. Every PDF holds a copy.
_LOGO_PX = 600, 200
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
_Result = Literal[
    "positive",
    "negative",
    "unsatisfactory",
    "methylation_positive",
    "methylation_negative",
    "methylation_unsatisfactory",
]
_Genotypes = Literal["16/18", "other", "unknown"]


def genotype_group(genotypes: str) -> _Genotypes:
    """Sorts a case's genotypes. Text that might mean HPV16 or HPV18, such as `positive`, is never `other`."""
    has_16_or_18 = lists_hpv16_or_18(genotypes)
    return "unknown" if has_16_or_18 is None else "16/18" if has_16_or_18 else "other"


class StandardComment(StrictTable):
    results: list[_Result] = Field(min_length=1)
    genotypes: list[_Genotypes] = Field(default=["16/18", "other", "unknown"], min_length=1)
    text: _Text


class OwnStatement(StrictTable):
    """Replaces "For research use" on a report, if the laboratory has validated every model in that report."""

    text: _Text
    models: list[Annotated[str, StringConstraints(pattern="^[0-9a-f]{12,64}$")]] = Field(min_length=1)
    """The models' digests, or their first 12 or more digits."""

    @field_validator("models")
    @classmethod
    def _are_not_shipped(cls, digests: list[str]) -> list[str]:
        if shipped_bundle().digest.startswith(tuple(digests)):
            raise ValueError("the shipped model is for research use. Name a model that you have trained and evaluated")
        return digests

    def covers(self, report: Report) -> bool:
        slide_models = [scan.analysis.model for scan in report.scans if scan.HasField("analysis")]
        methylation_models = [each.model for each in report.methylation]
        digests = [each.digest for each in slide_models] + [each.digest for each in methylation_models]
        return (
            bool(digests)
            and all(digest.startswith(tuple(self.models)) for digest in digests)
            and all(map(_is_own_and_evaluated, slide_models))
            and not any(each.simulated for each in methylation_models)
        )


def _is_own_and_evaluated(model: Model) -> bool:
    """The shipped networks stay the shipped model, even if they were calibrated, evaluated or combined again."""
    shipped = shipped_bundle().card.trained_on
    # A network that was trained further from the shipped one is the laboratory's own.
    is_shipped = shipped in re.sub(f"{BEFORE_THAT_AS}[^:]*: {re.escape(shipped)}", "", model.trained_on)
    return not (is_shipped or model.unlocked) and EVALUATED_AS in model.validated_on


def _logo_jpeg(name: Any, info: ValidationInfo) -> bytes:
    if not isinstance(name, str):
        raise ValueError("must be a file's name in quotes")
    path = Path(info.context or "").parent / name
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as opened:
            logo = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as PNG or JPEG ({error})") from None
    logo.thumbnail(_LOGO_PX)
    on_paper = Image.alpha_composite(Image.new("RGBA", logo.size, "white"), logo).convert("RGB")
    on_paper.save(jpeg := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return jpeg.getvalue()


def _few_lines(text: Any) -> Any:
    if isinstance(text, str) and len(text.strip().splitlines()) > 6:
        raise ValueError("may have up to 6 lines")
    return text


_Heading = Annotated[str, StringConstraints(strip_whitespace=True, max_length=400), BeforeValidator(_few_lines)]


class ReportProfile(StrictTable):
    format_version: Literal[1] = 1
    name: _Heading = ""
    address: _Heading = ""
    logo: Annotated[bytes | None, BeforeValidator(_logo_jpeg)] = None
    paper: Literal["A4", "letter"] = "A4"
    comments: list[StandardComment] = Field(default=[])
    statement: OwnStatement | None = None

    def comments_on(self, call: str, genotypes: str) -> list[str]:
        group = genotype_group(genotypes)
        return [each.text for each in self.comments if call in each.results and group in each.genotypes]

    def notice_of(self, report: Report) -> str:
        own = self.statement.text if self.statement and self.statement.covers(report) else None
        return report_notice(own, has_standard_comments=bool(report.standard_comments))


def load_report_profile(path: Path | None) -> ReportProfile:
    return read_toml(path, ReportProfile)
