from dataclasses import astuple

import pytest

from cytotriage.study.estimates import Estimate
from tests.cases.quality.records import DAY_S, MONDAY_AT, NEGATIVE, POSITIVE, UNSATISFACTORY


def by_reader(report):
    return {(each.kind, each.reader): each for each in report.agreement}


def day(number):
    return MONDAY_AT + number * DAY_S


def test_kappa_is_over_three_calls_and_blinded_readings_stand_apart(records, report_of):
    counts = {(POSITIVE, POSITIVE): 15, (NEGATIVE, NEGATIVE): 20, (UNSATISFACTORY, UNSATISFACTORY): 5}
    counts |= {(NEGATIVE, POSITIVE): 5, (POSITIVE, NEGATIVE): 3, (NEGATIVE, UNSATISFACTORY): 2}
    for calls, count in counts.items():
        for _ in range(count):
            records.sign(records.case(), "reviewer-1", *calls, blinded=True)
    for index in range(20):
        records.sign(records.case(), "reviewer-1", NEGATIVE, NEGATIVE if index else POSITIVE)
    records.sign(records.case(), "reviewer-2", POSITIVE, POSITIVE)
    records.sign(records.case(), "reviewer-2", UNSATISFACTORY, None)
    report = report_of(records)
    rows = by_reader(report)

    # 40 of 50 agree. By chance, (18 × 20 + 27 × 23 + 5 × 7) / 2,500 would.
    blinded = rows["blinded", "reviewer-1"]
    assert (blinded.cases, blinded.observed.estimate) == (50, 0.8)
    assert blinded.kappa.estimate == pytest.approx((0.8 - 0.4064) / (1 - 0.4064))
    assert (blinded.only_other_positive, blinded.only_reader_positive, blinded.one_unsatisfactory) == (5, 3, 2)
    only_negatives, too_few = rows["assisted", "reviewer-1"], rows["assisted", "reviewer-2"]
    assert (only_negatives.observed.estimate, only_negatives.kappa) == (0.95, Estimate())
    assert (too_few.cases, too_few.observed, too_few.kappa) == (1, Estimate(), Estimate())
    assert rows["assisted", None].kappa.estimate == pytest.approx((20 * 21 - 382) / (441 - 382))
    assert report.notes == ["Left out of agreement: 1 reading signed while the machine had no call."]


def test_only_a_readers_first_signature_counts_and_only_in_its_period(records, report_of):
    amended, earlier = records.case(), records.case()
    records.sign(amended, "reviewer-1", NEGATIVE, POSITIVE)
    records.sign(amended, "reviewer-1", POSITIVE, POSITIVE, day(1), "amend")
    records.sign(earlier, "reviewer-1", NEGATIVE, NEGATIVE, MONDAY_AT - 1)
    records.sign(earlier, "reviewer-1", NEGATIVE, NEGATIVE, day(1), "amend")
    records.sign(records.case(), "reviewer-1", NEGATIVE, POSITIVE, day(28))
    report = report_of(records)
    assert [(each.kind, each.cases, each.only_other_positive) for each in report.agreement] == [("assisted", 1, 1)] * 2
    assert [case.case_id for case in report.discordant] == [amended]


def test_second_readings_are_compared_with_the_reader_before_and_not_the_machine(records, report_of):
    overturned, amended, rescanned = records.case(), records.case(), records.case()
    for case_id in overturned, amended, rescanned:
        records.scan(NEGATIVE, case_id=case_id)
        records.sign(case_id, "reviewer-1", NEGATIVE, NEGATIVE, day(1))
    records.sign(overturned, "reviewer-2", POSITIVE, NEGATIVE, day(2), "reread")
    records.sign(overturned, "pathologist-1", POSITIVE, NEGATIVE, day(3), "countersign")
    records.sign(amended, "pathologist-1", NEGATIVE, NEGATIVE, day(3), "amend")
    records.scan(POSITIVE, case_id=rescanned, at=day(2))
    records.sign(rescanned, "reviewer-3", POSITIVE, POSITIVE, day(3), "amend")
    rows = by_reader(report_of(records))
    assert {key: (each.cases, each.only_other_positive) for key, each in rows.items() if key[1]} == {
        ("assisted", "reviewer-1"): (3, 0),
        ("assisted", "reviewer-3"): (1, 0),
        ("second", "reviewer-1"): (2, 1),
        ("second", "reviewer-2"): (1, 0),
    }


def test_possible_false_negatives_come_first_and_say_who_has_read_them_since(records, report_of):
    records.sign(records.case("overcalled"), "reviewer-1", POSITIVE, NEGATIVE)
    records.sign(records.case("inadequate"), "reviewer-1", NEGATIVE, UNSATISFACTORY)
    records.sign(reread := records.case("reread"), "reviewer-1", NEGATIVE, POSITIVE, day(1))
    records.sign(reread, "reviewer-2", NEGATIVE, POSITIVE, day(40), "reread")
    records.sign(corrected := records.case("corrected"), "reviewer-1", NEGATIVE, POSITIVE, day(2))
    records.sign(corrected, "reviewer-1", POSITIVE, POSITIVE, day(3), "amend")
    records.sign(withdrawn := records.case("withdrawn"), "reviewer-1", POSITIVE, POSITIVE, day(3))
    records.sign(withdrawn, "reviewer-1", NEGATIVE, POSITIVE, day(4), "amend")
    records.sign(records.case("agreed"), "reviewer-1", POSITIVE, POSITIVE)
    records.sign(records.case("uncalled"), "reviewer-1", POSITIVE, None)
    report = report_of(records)
    assert [
        (case.accession, case.second_reader, case.latest_call, case.to_read_again) for case in report.discordant
    ] == [
        ("withdrawn", None, NEGATIVE, True),
        ("reread", "reviewer-2", NEGATIVE, False),
        ("corrected", None, POSITIVE, False),
        ("inadequate", None, NEGATIVE, True),
        ("overcalled", None, POSITIVE, True),
    ]
    assert astuple(report.discordances[0]) == (POSITIVE, NEGATIVE, 3, 1)
