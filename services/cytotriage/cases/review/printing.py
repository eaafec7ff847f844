"""Makes a report's PDF from the report, the laboratory's profile and the slides' pictures."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cytotriage.reports.case.document import report_document
from cytotriage.reports.case.profile import ReportProfile
from cytotriage.runtime.sign_out_policy import laboratory_zone
from cytotriage.v1.cases_pb2 import Report
from cytotriage.v1.reports_pb2 import ReportDocument, ReportPicture


@dataclass(frozen=True)
class ReportPrinter:
    profile: ReportProfile = field(default_factory=ReportProfile)
    time_zone: str = ""
    """For a report that names none."""
    picture_of: Callable[[ReportPicture], bytes | None] = lambda _: None
    """Returns a JPEG, or None if the slide could not be read."""

    def document(self, report: Report) -> ReportDocument:
        document = report_document(report, laboratory_zone(report.time_zone or self.time_zone))
        if self.profile.logo and report.HasField("letterhead") and report.letterhead.name == self.profile.name:
            document.letterhead.logo = self.profile.logo
        return document

    def pdf(self, report: Report, warning: str = "") -> bytes:
        from cytotriage.reports.case.pdf import write_pdf  # ReportLab and its fonts would slow every start

        return write_pdf(self.document(report), self.picture_of, self.profile.paper, warning)
