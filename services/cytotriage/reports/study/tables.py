"""The report's tables, as text for people."""

from collections.abc import Callable, Iterator
from dataclasses import astuple

from cytotriage.common.phrases import counted, printable
from cytotriage.reports import numbers
from cytotriage.reports.numbers import estimate_cell, hundredths, percent, tenths, thousandths, whole
from cytotriage.reports.study.wording import label
from cytotriage.reports.text_table import Cell, TextTable, text_table
from cytotriage.study.accuracy import Accuracy
from cytotriage.study.distributions import Distribution
from cytotriage.study.estimates import Estimate
from cytotriage.study.result import Population, Strategy, Thresholds, position

_MEASURES: dict[str, tuple[str, numbers.Format]] = {
    "positivity": ("Positive, %", percent),
    "sensitivity": ("Sensitivity, %", percent),
    "specificity": ("Specificity, %", percent),
    "youden": ("Youden's index", hundredths),
    "ppv": ("PPV, %", percent),
    "npv": ("NPV, %", percent),
    "colposcopies_per_case": ("Colposcopies per case", tenths),
    "tests_per_case": ("Tests per case", tenths),
}
ACCURACY = ("positivity", "sensitivity", "specificity", "youden")
EFFICIENCY = ("positivity", "sensitivity", "specificity", "ppv", "npv", "colposcopies_per_case", "tests_per_case")


def accuracy_table(population: Population) -> TextTable:
    has_curves = any(map(has_curve, population.tests.values()))
    rows = []
    for name, strategy in population.tests.items():
        cells = _measure_cells(population, name, ACCURACY)
        if has_curves:
            curve = has_curve(strategy) and name == strategy.column and strategy.roc
            cells.append(estimate_cell(curve.auc, thousandths) if curve else ("",))
        rows.append([(label(strategy),), (whole(strategy.patients), counted(strategy.cases, "case")), *cells])
    return TextTable(["Test", "Patients", *(_MEASURES[each][0] for each in ACCURACY), *["AUC"] * has_curves], rows)


def efficiency_table(population: Population) -> TextTable:
    def cells(name: str, measures: Accuracy) -> list[Cell]:
        found, missed = measures.counts.true_positives, measures.counts.false_negatives
        referred = whole(measures.counts.positives), counted(found, "case"), f"{missed:,} missed"
        return [referred, *_measure_cells(population, name, EFFICIENCY)]

    return _by_strategy(
        population, ["Referred", "Referred, %", *(_MEASURES[each][0] for each in EFFICIENCY[1:])], cells
    )


def risk_table(population: Population, thresholds: Thresholds) -> TextTable:
    def cells(_: str, measures: Accuracy) -> list[Cell]:
        risks = measures.ppv, measures.risk_after_negative
        return [
            cell for risk in risks for cell in (estimate_cell(risk, percent), (_position_in_words(risk, thresholds),))
        ]

    header = ["Risk after a positive, %", "Its interval lies", "Risk after a negative, %", "Its interval lies"]
    return _by_strategy(population, header, cells)


def projection_table(population: Population, programme_size: int) -> TextTable:
    def cells(name: str, _: Accuracy) -> list[Cell]:
        return [estimate_cell(each, whole) for each in population.tests[name].projection(programme_size).values()]

    return _by_strategy(population, ["Colposcopies", "Cases found", "Cases missed"], cells)


def comparison_table(population: Population) -> TextTable:
    rows = []
    for comparison in population.comparisons:
        pair = [population.tests[name] for name in comparison.tests]
        if all(strategy.accuracy for strategy in pair):
            cells = [" vs ".join(map(label, pair)), whole(comparison.patients)]
            rows.append([*cells, *map(numbers.p_value, astuple(comparison.paired))])
    return text_table(["Pair", "Patients", "Positivity", "Sensitivity", "Specificity", "PPV", "NPV"], rows)


def area_table(population: Population) -> TextTable:
    rows = [
        (
            printable(" vs ".join(comparison.tests)),
            whole(comparison.patients),
            estimate_cell(areas.auc_difference, thousandths),
            numbers.p_value(areas.auc_p),
        )
        for comparison in population.comparisons
        if (areas := comparison.areas) and all(has_curve(population.tests[name]) for name in comparison.tests)
    ]
    return text_table(["Pair", "Patients", "Difference in AUC", "P"], rows)


def distribution_table(by: str, distribution: Distribution) -> TextTable:
    form = numbers.format_for([end for each in distribution.categories for end in (each.minimum, each.maximum)])
    rows = []
    for each in distribution.categories:
        quartiles = f"{form(each.lower_quartile)} to {form(each.upper_quartile)}"
        figures = form(each.median), quartiles, form(each.mean), f"{form(each.minimum)} to {form(each.maximum)}"
        rows.append([printable(each.category), whole(each.patients), *figures])
    return text_table([printable(by), "Patients", "Median", "Quartiles", "Mean", "Range"], rows)


def has_curve(strategy: Strategy) -> bool:
    return strategy.kind == "numeric"


def with_cutoffs(population: Population) -> Iterator[tuple[str, Strategy, Accuracy]]:
    return ((name, each, each.accuracy) for name, each in population.tests.items() if each.accuracy)


def reference(population: Population) -> str | None:
    """Returns the name of the strategy that the tables' P values compare the others with."""
    return next((name for name, _, _ in with_cutoffs(population)), None)


def footnote(population: Population) -> str:
    first = len({each.column for _, each, _ in with_cutoffs(population)}) > 1 and reference(population)
    versus = f", and P against {label(population.tests[first])}" if first else ""
    return f"Under each estimate: its 95% interval{versus}."


def _by_strategy(population: Population, header: list[str], cells: Callable[[str, Accuracy], list[Cell]]) -> TextTable:
    rows = [[(label(strategy),), *cells(name, measures)] for name, strategy, measures in with_cutoffs(population)]
    return TextTable(["Test", *header], rows)


def _measure_cells(population: Population, name: str, measures: tuple[str, ...]) -> list[Cell]:
    if not (values := population.tests[name].accuracy):
        return [("no cut-off",)] * len(measures)
    pair = reference(population), name
    p_values = next((vars(each.paired) for each in population.comparisons if each.tests == pair), {})
    cells = []
    for measure in measures:
        p = p_values.get(f"{measure}_p")
        cell = estimate_cell(getattr(values, measure), _MEASURES[measure][1])
        cells.append(cell if p is None else (*cell, numbers.p_phrase(p)))
    return cells


def _position_in_words(risk: Estimate, thresholds: Thresholds) -> str:
    lower, upper = (f"{threshold:.0%}" for threshold in thresholds.values())
    phrases: dict[tuple[str | None, ...], str] = {
        ("below", "below"): f"below {lower}",
        ("spans", "below"): f"across {lower}",
        ("spans", "spans"): f"across {lower} and {upper}",
        ("above", "below"): f"between {lower} and {upper}",
        ("above", "spans"): f"across {upper}",
        ("above", "above"): f"above {upper}",
    }
    return phrases.get(tuple(position(risk, threshold) for threshold in thresholds.values()), "")
