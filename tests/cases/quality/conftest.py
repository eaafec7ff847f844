import pytest

from cytotriage.cases.quality.report import quality_report
from cytotriage.study.programme.period import choose_period
from tests.cases.quality.records import Records
from tests.pipeline.conftest import empty_database, rig, tiny  # noqa: F401


@pytest.fixture
def records():
    return Records()


@pytest.fixture
def report_of(empty_database):  # noqa: F811
    """Stores the records, and gives their report: by default for 2025-W02 to W05."""

    def report(records, **days):
        empty_database.migrate()
        records.store(empty_database)
        return quality_report(empty_database, choose_period(**{"since": "2025-01-06", "until": "2025-02-02"} | days))

    return report
