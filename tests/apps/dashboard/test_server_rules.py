"""The dashboard takes its limits from the server, and formats numbers as the reports do."""

import re

from cytotriage.reports.numbers import percent
from cytotriage.reports.quality.quality_text import duration
from cytotriage.v1.access_pb2 import ServerConstants
from tests.conftest import REPOSITORY

STATIC = REPOSITORY / "services/cytotriage/apps/api/dashboard/static"


def test_the_server_sends_just_the_constants_that_the_dashboard_reads(lab):
    scripts = "".join(path.read_text() for path in STATIC.glob("*/*.js"))
    read = set(re.findall(r"\bconstants\.(\w+)", scripts))
    sent = lab.admin.call("AccessService/GetSession")["constants"]
    assert read == {name for name, value in sent.items() if value} == set(ServerConstants.DESCRIPTOR.fields_by_name)


def test_percentages_and_durations_read_as_in_the_reports(lab, signed_in):
    page = signed_in(lab).page

    def formatted(module, function, values):
        return page.evaluate(f"async (values) => values.map((await import('/static/{module}')).{function})", values)

    shares, seconds = [0, 0.0004, 0.001, 0.12, 0.1234, 0.9996, 1], [0, 119, 120, 7199, 7200, 172_799, 172_800]
    assert formatted("lib/words.js", "fixedPercent", shares) == [percent(each, "rate") for each in shares]
    short = [percent(each, "area").replace("under ", "<") for each in shares]
    assert formatted("lib/words.js", "percent", shares) == short
    assert formatted("quality/parts.js", "duration", seconds) == [duration(each) for each in seconds]
