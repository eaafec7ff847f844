"""The labels and formats that the parts of a case's report share."""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from google.protobuf.timestamp_pb2 import Timestamp

from cytotriage.v1.cases_pb2 import Signature
from cytotriage.v1.reports_pb2 import ReportFact, ReportSection

STEP_LABELS = {"sign": "Signed", "amend": "Amended", "reread": "Read again", "countersign": "Countersigned"}


def section(
    kind: str, title: str, facts: Iterable[tuple[str, str]] = (), paragraphs: Iterable[str] = ()
) -> ReportSection:
    """Makes a section, without the facts and paragraphs that are empty."""
    given = (ReportFact(name=name, value=value) for name, value in facts if value)
    return ReportSection(kind=kind, title=title, facts=given, paragraphs=filter(None, paragraphs))


def signer_name(signature: Signature) -> str:
    return ", ".join(filter(None, (signature.signer_full_name or signature.signer, signature.signer_title)))


def local_time(moment: Timestamp | datetime, zone: tzinfo | None) -> str:
    """Formats a time with the year first, so that no country misreads the date."""
    moment = moment.ToDatetime(UTC) if isinstance(moment, Timestamp) else moment
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M %Z}"


def words_of(code: str) -> str:
    return code.replace("_", " ").capitalize()


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")
