"""A database's quality report, for the command and the API alike."""

import time
from dataclasses import asdict

from cytotriage.cases.db.database import Database
from cytotriage.cases.quality.records import read_records
from cytotriage.reports.quality.quality_text import METHODS
from cytotriage.study.programme.period import Period
from cytotriage.study.programme.report import QualityReport, build_quality_report
from cytotriage.v1 import quality_pb2


def quality_report(database: Database, period: Period, max_discordant: int | None = None) -> QualityReport:
    now = time.time()
    with database.reading() as session:
        records = read_records(session, period, now)
    return build_quality_report(records, period, now, max_discordant)


def quality_message(report: QualityReport) -> quality_pb2.QualityReport:
    return quality_pb2.QualityReport(**asdict(report), methods=METHODS)
