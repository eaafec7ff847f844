"""docs/capacity.md against its sources."""

from benchmarks import capacity


def test_the_page_follows_the_benchmarks():
    assert capacity.PAGE.read_text() == capacity.current_page(), "run `make capacity`"


def test_a_case_worked_by_hand():
    """Two cores do 720 slides an hour, so a slide that is 2.1 times as slow takes 21 core-seconds."""
    measured = capacity.Measurements(720, 2.1, requests_a_slide=200, queue_s_a_scan=1, stored_cases=1, peak_mib={})
    needs = capacity.needs(measured, 3600 * capacity.WORKING_HOURS)  # one a second
    assert (needs["Cores for the workers"], needs["Uploads, Mbit/s"]) == ("30", "8,000")
    assert needs["$ a slide: requests to storage"] == "0.0010"


def test_slides_cool_as_the_prices_assume(sites):
    [slides] = (each for each in sites["cpu"].resources("google_storage_bucket") if each["name"].endswith("slides"))
    moves = (rule for rule in slides["lifecycle_rule"] if rule["action"][0]["type"] == "SetStorageClass")
    months = [months for months, _ in capacity.STORAGE_MONTHS_AND_PRICES]
    assert sorted(rule["condition"][0]["age"] // 30 for rule in moves) == [sum(months[:end]) for end in (1, 2, 3)]
