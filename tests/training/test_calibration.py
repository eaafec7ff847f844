import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotriage import RefusedError
from cytotriage.study.estimates import wilson
from cytotriage.training.calibration import choose

SCORES = st.lists(st.floats(0.011, 1).map(lambda score: round(score, 6)), min_size=3, max_size=3).map(sorted)


@given(st.lists(SCORES, min_size=3), st.lists(SCORES, min_size=3), st.floats(0.5, 1), st.integers(1, 3))
def test_the_target_is_reached_and_no_threshold_does_so_clearly_more_specifically(cases, others, target, cut_off):
    scores, is_case = np.array(cases + others)[:, ::-1], np.arange(len(cases + others)) < len(cases)
    choice, deciding = choose(scores, is_case, target, [cut_off], 0.65), scores[:, cut_off - 1]
    called = deciding >= choice.threshold
    assert (choice.found, choice.cleared) == (called[is_case].sum(), (~called[~is_case]).sum())
    assert choice.found >= target * len(cases) - 1e-6
    for threshold in deciding[deciding <= 0.999]:
        if (deciding[is_case] >= threshold).sum() >= target * len(cases):
            assert wilson((deciding[~is_case] < threshold).mean(), len(others)).low <= choice.cleared / len(others)


def test_a_higher_cut_off_must_earn_its_place():
    cases, is_case = [[0.99, 0.98]] * 20, np.arange(40) < 20
    assert choose(np.array(cases + [[0.995, 0.1]] * 10 + [[0.1, 0.1]] * 10), is_case, 1, [1, 2], 0.5).cut_off == 2
    nearly_alike = np.array(cases + [[0.995, 0.1]] + [[0.995, 0.995]] * 5 + [[0.1, 0.1]] * 14)
    assert choose(nearly_alike, is_case, 1, [1, 2], 0.5).cut_off == 1


def test_the_threshold_stays_if_it_serves_and_otherwise_keeps_near_the_negatives():
    is_case = np.arange(6) < 3
    assert choose(np.array([[0.999]] * 3 + [[0.2]] * 3), is_case, 1, [1], 0.65).threshold == 0.65
    assert 0.7 < choose(np.array([[0.999]] * 3 + [[0.7]] * 3), is_case, 1, [1], 0.65).threshold < 0.93


def test_one_stray_negative_does_not_raise_the_threshold():
    scores = np.array([[0.9999]] * 12 + [[0.99]] + [[0.1]] * 11)
    assert choose(scores, np.arange(24) < 12, 0.95, [1], 0.65).threshold == 0.65


def test_a_case_with_nothing_to_find_is_said_to_be_out_of_reach():
    with pytest.raises(RefusedError, match="No threshold"):
        choose(np.array([[0.9], [0.9], [0.0], [0.1], [0.1], [0.1]]), np.arange(6) < 3, 0.95, [1], 0.5)
