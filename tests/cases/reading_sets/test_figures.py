"""A set's figures, against a calculation by hand and against SciPy and scikit-learn."""

import csv
import io

import numpy as np
import pytest
from bs4 import BeautifulSoup
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from cytotriage.reports.reading_set.set_report import report_html
from cytotriage.study.concordance import CallSeries, SetCalls, set_figures
from cytotriage.study.estimates import Estimate, mcnemar_exact_p, median_estimate
from tests.cases.reading_sets.readers import from_table, give, invite, scan_of
from tests.pipeline.conftest import embedded_only

CALLS = {"P": "positive", "N": "negative", "U": "unsatisfactory"}
# A letter for each of the slides C00 to C59. The key has 24 positives, 30 negatives and 6 unsatisfactory slides.
KEY = "PPPPPPPPPPPPPPPPPPPPPPPP" "NNNNNNNNNNNNNNNNNNNNNNNNNNNNNN" "UUUUUU"  # fmt: skip
MACHINE = "PPPPPPPPPPPPPPPPPPPPPPPN" "PPPPPPNNNNNNNNNNNNNNNNNNNNNNNN" "UUUUUU"  # fmt: skip
ANNA = "PPPPPPPPPPPPPPPPPPPPPPNN" "PPPNNNNNNNNNNNNNNNNNNNNNNNNNNN" "NUUUUU"  # fmt: skip
BEN = "PPPPPPPPPPPPPPPPPPPPUNNN" "PNNNNNNNNNNNNNNNNNNNNNNNNNNNNU" "UUUUUU"  # fmt: skip
ANNA_UNASSISTED = "NPPPPPPPPPPPPPPPNNNNNNPN" "NNNNNNNNNNNNNNNNNNNNNNNNNNNNNN" "NUUUUU"  # fmt: skip


def figure(estimate):
    return pytest.approx([estimate[name] for name in ("estimate", "low", "high")], abs=5e-4)


@embedded_only
@pytest.mark.slow
def test_sixty_slides_and_two_readers_match_a_calculation_by_hand(lab):
    head, anna, ben = lab.user("head", "pathologist"), lab.user("anna"), lab.user("ben")
    for index, call in enumerate(MACHINE):
        lab.scan(f"C{index:02}", cells=2 * (call == "P"), reasons=["too_few_cells"] * (call == "U"))
    index_of = {scan["scan"]: int(scan["accession"][1:]) for scan in lab.rig.scans().values()}
    made = from_table(head, "Accession,Glass\n" + "".join(f"C{i:02},{CALLS[call]}\n" for i, call in enumerate(KEY)))
    assert made["notes"][1] == "Key: column “Glass”. It has 24 positive, 30 negative, 6 unsatisfactory."
    set_id, orders = made["set_id"], []
    rounds = (anna, True, ANNA, 1, 1), (ben, True, BEN, 41, 1), (anna, False, ANNA_UNASSISTED, 101, 2)
    for reader, assisted, calls, first_s, step_s in rounds:
        reading_id, order = invite(head, set_id, reader, assisted=assisted), []
        while reading_id:
            order.append(index := index_of[scan_of(lab, reading_id)])
            reading_id = give(reader, reading_id, CALLS[calls[index]], first_s + step_s * index)
        assert sorted(order) == [*range(60)]
        orders.append(tuple(order))
    assert len({*orders, tuple(range(60))}) == 4
    head.CloseReadingSet(set_id=set_id)
    report = head.GetReadingSetReport(set_id=set_id)

    by_anna, _, by_ben, by_machine = report["with_key"]
    # Anna agrees on 22 + 27 + 5 = 54, and made 25, 30 and 5 calls. By chance: 24·25 + 30·30 + 6·5 = 1530 of 3600.
    assert (by_anna["name"], by_anna["counts"]) == ("anna, assisted", [22, 2, 0, 3, 27, 0, 0, 1, 5])
    assert by_anna["kappa"]["estimate"] == pytest.approx((54 * 60 - 1530) / (3600 - 1530))
    assert figure(by_anna["observed"]) == [0.9, 0.7985, 0.9534]  # (54 + 1.921 ± 1.96 √(5.4 + 0.960)) / 63.841
    assert [by_anna[f"{call}_agreement"]["estimate"] for call in ("positive", "negative")] == [22 / 24, 27 / 30]
    # Ben agrees on 20 + 28 + 6 = 54, and made 21, 31 and 8 calls. By chance: 24·21 + 30·31 + 6·8 = 1482.
    assert by_ben["counts"] == [20, 3, 1, 1, 28, 1, 0, 0, 6]
    assert by_ben["kappa"]["estimate"] == pytest.approx((54 * 60 - 1482) / (3600 - 1482))
    # The machine agrees on 23 + 24 + 6 = 53, and made 29, 25 and 6 calls. By chance: 24·29 + 30·25 + 6·6 = 1482.
    assert by_machine["kappa"]["estimate"] == pytest.approx((53 * 60 - 1482) / (3600 - 1482))
    # The two differ on slides 20, 21, 25, 26, 53 and 54. By chance: 25·21 + 30·31 + 5·8 = 1495.
    (between,) = report["between_readers"]
    assert (between["name"], between["reference"], between["observed"]["estimate"]) == (
        "anna, assisted",
        "ben, assisted",
        0.9,
    )
    assert between["kappa"]["estimate"] == pytest.approx((54 * 60 - 1495) / (3600 - 1495))
    assert between["kappa"]["estimate"] == pytest.approx(cohen_kappa_score([*ANNA], [*BEN]))
    assert figure(by_anna["kappa"]) == fleiss_interval(by_anna["counts"])

    # Of the key's positives, Anna found 7 only with help and 1 only without: P = 2 (1 + 8) / 256.
    # Of its negatives she overcalled 3, all with help: P = 2 / 8.
    (effect,) = report["assistance"]
    shares = {x["measure"]: (x["assisted"]["estimate"], x["unassisted"]["estimate"], x["p"]) for x in effect["shares"]}
    assert shares == {
        "positivity": pytest.approx((25 / 60, 16 / 60, 2 * (1 + 11) / 2048)),
        "concordance": pytest.approx((54 / 60, 51 / 60, 2 * (1 + 11 + 55 + 165 + 330) / 2048)),
        "positive_agreement": pytest.approx((22 / 24, 16 / 24, 18 / 256)),
        "negative_agreement": pytest.approx((27 / 30, 1, 2 / 8)),
    }
    # The interval of the median of 60 runs from the 22nd value to the 39th. Help saved 100 to 159 s.
    assert [figure(each["median_s"]) for each in report["times"]] == [[30.5, 22, 39], [160, 143, 177], [70.5, 62, 79]]
    assert figure(effect["saved_s"]) == [129.5, 121, 138]

    slides = head.GetReadingSet(set_id=set_id)["slides"]
    discordant = [int(slides[number - 1]["accession"][1:]) for number in report["discordant"]]
    assert (sorted(discordant[:-2]), sorted(discordant[-2:])) == ([0, *range(16, 27)], [53, 54])
    assert report["notes"] == ["anna gave 60 calls within 14 days of reading or signing the same slide."]

    page = head.http.get(f"{lab.url}/reading-sets/{set_id}/report.html").text
    first_row = [*BeautifulSoup(page, "html.parser").tbody.tr.stripped_strings]
    assert first_row[:6] == ["anna, assisted", "60", "90.0", "79.9 to 95.3", "0.83", "0.69 to 0.96"]
    assert not [slide for slide in slides if slide["accession"] in page]
    text = head.http.get(f"{lab.url}/reading-sets/{set_id}/calls.csv").content.decode("utf-8-sig")
    rows = sorted(csv.DictReader(io.StringIO(text)), key=lambda row: row["accession"])
    for column, calls in (
        ("key", KEY),
        ("machine", MACHINE),
        ("ben assisted", BEN),
        ("anna unassisted", ANNA_UNASSISTED),
    ):
        assert [row[column] for row in rows] == [CALLS[call] for call in calls]
    assert from_table(head, text, name="Again")["notes"][1].endswith("24 positive, 30 negative, 6 unsatisfactory.")


def fleiss_interval(counts):
    """Kappa's interval in the textbook's form, with its terms A, B and C."""
    p = np.reshape(counts, (3, 3)) / sum(counts)
    rows, columns = p.sum(axis=1), p.sum(axis=0)
    chance = rows @ columns
    kappa = (p.trace() - chance) / (1 - chance)
    a = sum(p[i, i] * (1 - (rows[i] + columns[i]) * (1 - kappa)) ** 2 for i in range(3))
    b = (1 - kappa) ** 2 * sum(p[i, j] * (columns[i] + rows[j]) ** 2 for i in range(3) for j in range(3) if i != j)
    half_width = 1.96 * np.sqrt((a + b - (kappa - chance * (1 - kappa)) ** 2) / sum(counts)) / (1 - chance)
    return [kappa, kappa - half_width, kappa + half_width]


@pytest.mark.parametrize("pairs", [(0, 1), (3, 3), (2, 11), (480, 560), (250_000, 251_500)])
def test_mcnemars_test_matches_scipy(pairs):
    assert mcnemar_exact_p(*pairs) == pytest.approx(stats.binomtest(pairs[0], sum(pairs)).pvalue)


@pytest.mark.parametrize("count", [6, 7, 20, 61, 1000])
def test_the_medians_interval_matches_scipy(count):
    values = np.random.default_rng(count).lognormal(size=count)
    expected = np.median(values), *stats.quantile_test(values).confidence_interval()
    assert median_estimate(values.tolist()).complete == pytest.approx(expected)


def test_few_values_give_no_interval():
    assert [median_estimate(each) for each in ([], [1, 2, 3, 4, 9])] == [Estimate(), Estimate(3)]


def test_readers_with_one_round_each_are_compared_on_the_slides_that_both_called():
    def of(reader, is_assisted, *calls):
        by_slide = {slide: CALLS[call] for slide, call in enumerate(calls, 1) if call}
        return CallSeries(reader, by_slide, dict.fromkeys(by_slide, 10.0), reader, is_assisted)

    rounds = [of("<a>", True, "P", "N", "P"), of("b", False, "N", "N"), of("c", False, None, None, None, "U")]
    calls = SetCalls("<script>", "", CallSeries("Key", {}), of("Machine", False, *"PPPP"), rounds)
    figures = set_figures(calls)
    assert [(each.agreement.reference, each.agreement.slides) for each in figures.assistance] == [("b", 2), ("c", 0)]
    assert (figures.with_key, figures.discordant, figures.between_readers[0].observed) == ([], [1], Estimate())
    page = report_html(calls)
    assert "This set has no key" in page and "<script>" not in page and "<a>" not in page
