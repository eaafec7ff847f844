import pytest

from cytotriage.cases.quality.report import quality_report
from cytotriage.study.programme.period import choose_period
from tests.cases.quality.records import Records
from tests.pipeline.conftest import rig, tiny  # noqa: F401


@pytest.fixture
def records():
    return Records()


@pytest.fixture
def report_of(migrated_database):
    """Stores the records, and gives their report: by default for 2025-W02 to W05."""

    def report(records, **days):
        records.store(migrated_database)
        return quality_report(migrated_database, choose_period(**{"since": "2025-01-06", "until": "2025-02-02"} | days))

    return report
