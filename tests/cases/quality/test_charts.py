import math
from dataclasses import astuple

import pytest

from cytotriage.apps.uploader.single import SCANNER
from cytotriage.common.errors import RefusedError
from cytotriage.study.programme.charts import BY_HAND, WeeklyPoint, mean_series, share_series
from cytotriage.study.programme.period import choose_period
from tests.cases.quality.records import HOUR_S, MONDAY_AT, NEGATIVE, POSITIVE, UNSATISFACTORY, WEEK_S, programme


def shares(*weeks):
    return share_series([[True] * events + [False] * (scans - events) for events, scans in weeks], has_limits=True)


def points_of(scanner):
    return {chart.measure: chart.points for chart in scanner.charts}


def test_a_drift_is_flagged_in_its_scanner_and_weeks_alone(report_of):
    report = report_of(programme(13, 240), until="2025-04-06")
    flagged = {
        (scanner.scanner, chart.measure, week, point.signal)
        for scanner in report.scanners
        for chart in scanner.charts
        for week, point in zip(report.weeks, chart.points, strict=True)
        if point.signal
    }
    measures = "positivity", "brown_density"
    assert flagged == {("scanner-2", each, f"2025-W{week}", "below") for each in measures for week in range(11, 15)}
    assert (report.scanners[-1].scanner, report.scanners[-1].by_hand) == (SCANNER, True)


def test_a_fault_that_fills_a_short_period_is_judged_by_the_weeks_before(records, report_of):
    for index in range(13 * 6):
        week = index % 13
        records.scan(NEGATIVE, at=MONDAY_AT + week * WEEK_S, brown=(0.2 if week > 8 else 0.5) + index // 13 / 100)
    records.scan(NEGATIVE, scanner="retired")
    (scanner,) = report_of(records, since="2025-03-10", until="2025-04-06").scanners
    assert (scanner.scans, [point.signal for point in points_of(scanner)["brown_density"]]) == (24, ["below"] * 4)


def test_each_scan_counts_once_with_its_first_result(records, report_of):
    records.scan(None, POSITIVE, NEGATIVE, brown=0.8)
    for _ in range(4):
        records.scan(NEGATIVE, brown=0.3)
    records.scan(UNSATISFACTORY, brown=0)
    records.scan(POSITIVE, is_dismissed=True)
    records.scan(POSITIVE, state="duplicate")
    records.scan(None, state="refused")
    (scanner,) = report_of(records).scanners
    assert {measure: astuple(points[0])[:3] for measure, points in points_of(scanner).items()} == {
        "positivity": (5, 1, 0.2),
        "unsatisfactory": (6, 1, 1 / 6),
        "brown_density": (5, None, pytest.approx(0.4)),
        "no_brown": (6, 1, 1 / 6),
        "red_density": (6, None, pytest.approx(0.4)),
        "no_red": (6, 0, 0),
    }
    assert points_of(scanner)["positivity"][1] == WeeklyPoint(0, 0)
    assert all(chart.centre is None for chart in scanner.charts)


def test_a_failed_stain_is_flagged_even_in_a_small_week_but_not_among_those_submitted_by_hand(records, report_of):
    for scanner in "scanner-1", BY_HAND:
        for index in range(80):
            records.scan(NEGATIVE, at=MONDAY_AT + index % 4 * WEEK_S, scanner=scanner)
        for _ in range(3):
            records.scan(UNSATISFACTORY, at=MONDAY_AT + 4 * WEEK_S, scanner=scanner, red=0)
    scanner, by_hand = map(points_of, report_of(records, until="2025-02-09").scanners)
    assert (scanner["no_red"][4], scanner["red_density"][4]) == (WeeklyPoint(3, 3, signal="above"), WeeklyPoint(0))
    assert by_hand["no_red"][4] == WeeklyPoint(3, 3)


def test_weeks_are_iso_weeks_in_the_time_zone(records, report_of):
    # Midnight in Vienna is an hour before UTC's, and two once its clocks have gone forward on 30 March.
    for hours in -1.01, -1, 12 * 168 - 2.01, 12 * 168 - 2, 12 * 168 + 21.99, 12 * 168 + 22:
        records.scan(NEGATIVE, at=MONDAY_AT + hours * HOUR_S)
    report = report_of(records, since="2024-12-31", until="2025-03-31", time_zone="Europe/Vienna")
    points = zip(report.weeks, report.scanners[0].charts[0].points, strict=True)
    expected = {"2025-W01": 1, "2025-W02": 1, "2025-W13": 1, "2025-W14": 2}
    assert {week: point.scans for week, point in points if point.scans} == expected


def test_a_fault_does_not_move_the_centre_of_a_share():
    centre, points = shares(*[(40, 100)] * 4, *[(5, 100)] * 3)
    assert centre == 0.4
    assert [point.signal for point in points] == [""] * 4 + ["below"] * 3
    assert points[0].low == pytest.approx(0.4 - 3 * math.sqrt(0.4 * 0.6 / 100))


def test_rare_events_have_binomial_limits():
    # At about 1%, two in 20 are beyond the normal limit of 7.6%, but happen in one week of 60.
    _, points = shares(*[(1, 100)] * 8, (2, 20), (4, 20))
    assert [(point.high, point.signal) for point in points[-2:]] == [(0.15, ""), (0.15, "above")]
    assert not any(point.signal for point in shares(*[(9, 9)] * 4)[1] + shares(*[(0, 9)] * 4)[1])


def test_the_limits_of_a_mean_allow_for_staining_batches():
    def weeks(*means):
        return mean_series([[mean + step for step in (-1, -1, 0, 1, 1)] for mean in means], has_limits=True)

    centre, points = weeks(10, 10, 10, 20)
    assert (centre, points[0].high) == (10, pytest.approx(10 + 3 / math.sqrt(5)))
    _, points = weeks(18, 22, 18, 22, 18, 22, 5)
    assert points[0].low == pytest.approx(18 - 3 * 4 / math.sqrt(2) / 0.67449, abs=1e-3)
    assert [point.signal for point in points] == [""] * 6 + ["below"]


@pytest.mark.parametrize(
    "days",
    [
        {"weeks": 0},
        {"weeks": 2**32 - 1},
        {"weeks": 4, "since": "2025-01-06"},
        {"since": "2025-01-06", "until": "2025-01-05"},
        {"since": "2000-01-01"},
        {"until": "9999-12-31"},
        {"until": "6.1.2025"},
        {"time_zone": "Europe"},
        {"time_zone": "../Vienna"},
    ],
)
def test_a_period_that_makes_no_sense_is_refused(days):
    with pytest.raises(RefusedError):
        choose_period(**days)
