import pytest

from cytotriage.reports.numbers import percent


@pytest.mark.parametrize(
    ("share", "column", "rate", "area"),
    [
        (0, "0.0", "0.0%", "0%"),
        (1e-9, "<0.1", "0.1%", "under 0.1%"),
        (0.0007, "0.1", "0.1%", "under 0.1%"),
        (0.12, "12.0", "12.0%", "12%"),
        (0.1234, "12.3", "12.3%", "12.3%"),
        (0.9999, ">99.9", "99.9%", "99.9%"),
        (1, "100.0", "100.0%", "100%"),
    ],
)
def test_only_none_and_all_read_as_0_and_100_percent(share, column, rate, area):
    assert [percent(share), percent(share, "rate"), percent(share, "area")] == [column, rate, area]
