"""The checks that weigh each cell against the rest of its slide."""

import pytest

from cytotriage.detection import chromogens
from cytotriage.detection.chromogens import Detection

NOTHING = Detection(0, 0, 0, 0.0, 0.0, 0.0, 1.0, True)
BROWN = NOTHING._replace(brown=1.0, brown_density=0.5, brown_hue=-5.0, red_hue=-5.0)
RED = NOTHING._replace(red=1.0, red_density=0.8, red_hue=85.0)
DUAL = RED._replace(dual=1.0, brown=1.0, brown_density=0.5, brown_hue=-5.0, red_hue=40.0)
DEBRIS = NOTHING._replace(brown_density=0.4)
PINK = NOTHING._replace(red_density=0.4, other_dye=0.8)


@pytest.mark.parametrize(
    ("others", "red_hue", "is_lowered"),
    [
        ([BROWN] * 5 + [RED], -3, True),
        ([BROWN] * 5, -3, True),
        ([BROWN] * 5 + [RED], 10, False),
        ([BROWN] * 4 + [RED], -3, False),
        ([BROWN] * 5 + [RED._replace(red_hue=10.0)], -5, False),
    ],
    ids=["as brown", "with no red cell", "a little redder", "few brown cells", "stains alike"],
)
def test_a_nucleus_with_the_hue_of_the_slides_brown_becomes_a_candidate(others, red_hue, is_lowered):
    checked, *_ = chromogens.checked_for_colour([DUAL._replace(red_hue=red_hue), *others])
    assert checked.dual == (0.4 if is_lowered else 1)


@pytest.mark.parametrize(("reds", "degrees_browner", "score"), [(5, 2, 0.4), (5, 20, 1), (4, 2, 1)])
def test_a_cell_whose_brown_has_the_hue_of_the_slides_red_becomes_a_candidate(reds, degrees_browner, score):
    cell = DUAL._replace(brown_hue=RED.red_hue - degrees_browner)
    assert chromogens.checked_for_colour([cell, *[BROWN] * 5, *[RED] * reds])[0].dual == score


@pytest.mark.parametrize(
    ("changes", "score"),
    [
        ({"shade": 1.2}, 0.4),
        ({"shade": 0.7}, 1),
        ({"counterstain_density": 1.4, "brown_density": 0.1}, 0.4),
        ({"counterstain_density": 1.4}, 1),
        ({"counterstain_density": 0.6, "brown_density": 0.06}, 1),
    ],
    ids=str,
)
def test_a_cell_too_dark_to_show_its_colours_becomes_a_candidate(changes, score):
    assert chromogens.checked_for_colour([DUAL._replace(**changes)])[0].dual == score


def test_ink_is_not_another_dye():
    assert not chromogens.shows_another_dye([PINK._replace(shade=0.6)] * 50, 2, 0.0)


@pytest.mark.parametrize(("debris", "verifying"), [(0, (30, 2)), (150, (30, 2)), (250, (30, 0)), (4000, (0, 0))])
def test_a_few_cells_among_much_coloured_debris_verify_nothing(debris, verifying):
    browns, reds = chromogens.verifying_cells([BROWN] * 30 + [RED] * 2 + [DEBRIS] * debris, 0.65, 0.0)
    assert (len(browns), len(reds)) == verifying


@pytest.mark.parametrize(
    ("pink", "verifying", "background_stain", "is_dyed"),
    [(5, 2, 0, True), (2, 0, 0, False), (20, 100, 0, False), (50, 2, 0.25, False)],
)
def test_many_pink_cells_beside_few_stained_ones_are_another_dye(pink, verifying, background_stain, is_dyed):
    assert chromogens.shows_another_dye([PINK] * pink + [DEBRIS] * 50, verifying, background_stain) == is_dyed
