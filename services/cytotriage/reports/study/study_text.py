"""An accuracy study's sentences, tables and terminal summary. The page and the figures use them too."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple

from cytotriage.common.phrases import counted, first_few, printable
from cytotriage.reports import numbers
from cytotriage.reports.notices import model_status
from cytotriage.reports.numbers import estimate_cell, hundredths, percent, tenths, thousandths, whole
from cytotriage.reports.text_table import Cell, TextTable, aligned, text_table
from cytotriage.study.accuracy import Accuracy
from cytotriage.study.distributions import Distribution
from cytotriage.study.estimates import Estimate
from cytotriage.study.joining.matching import REASONS, Join
from cytotriage.study.notes import Note
from cytotriage.study.paired import PairedTests
from cytotriage.study.result import Population, Strategy, Study, Thresholds, position

SCOPE = (
    "For research use. These figures describe the tests in this table, in these patients, and nothing else. "
    "They do not recommend treatment or follow-up."
)
_LINES_SHOWN = 8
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


def rule(strategy: Strategy) -> str:
    return _with_signs(strategy.rule)


def _with_signs(text: str) -> str:
    return text.replace(">=", "≥ ").replace("<=", "≤ ")


def definitions(population: Population) -> str:
    """Returns a sentence for each strategy that combines tests."""
    combined = (each for each in population.tests.values() if each.definition)
    return " ".join(printable(f"“{each.label}” means {_with_signs(each.definition)}.") for each in combined)


def label(strategy: Strategy) -> str:
    return f"{printable(strategy.label)} {rule(strategy)}".strip()


def size(population: Population) -> str:
    return f"{counted(population.patients, 'patient')}, {counted(population.cases, 'case')}"


def assumption(study: Study) -> str:
    plan = study.plan
    if plan.prevalence:
        return (
            f"A prevalence of {100 * plan.prevalence:.6g}% was assumed. Positivity, predictive values, risks and "
            "workload are corrected to it; counts are of the patients studied."
        )
    if plan.weight:
        return (
            f"The sampling weights in {plan.weight!r} were assumed. Accuracy, predictive values, risks and workload "
            "are weighted; counts are of the patients studied."
        )
    return (
        "The cohort was assumed to represent its population. If it is enriched with cases, predictive values, risks "
        "and workload need a prevalence or sampling weights."
    )


def note_lines(note: Note) -> str:
    return f"{_lines_of(note.file, note.lines)}." if note.lines else ""


def _lines_of(file: str, lines: Sequence[int]) -> str:
    return f"Line{'s' * (len(lines) > 1)} {first_few(lines, _LINES_SHOWN)} of {printable(file)}"


def join_summary(join: Join) -> str:
    rows, results = join.rows - len(join.unmatched_rows), join.results - len(join.unmatched_results)
    shares = f"{rows:,} of {counted(join.rows, 'row')}", f"{results:,} of {counted(join.results, join.kind)}"
    return f"Joined by accession: {', and '.join(shares)}"


def join_table(join: Join) -> TextTable:
    """Returns what did not match, with a row for each file and likely reason."""
    lines = defaultdict(list)
    for noun, mismatches in ("row", join.unmatched_rows), (join.kind, join.unmatched_results):
        for each in mismatches:
            lines[noun, each.reason, each.file].append(each.line)
    rows = (
        (counted(len(found), noun), REASONS[reason], _lines_of(file, found))
        for (noun, reason, file), found in lines.items()
    )
    return text_table(["Not matched", "Likely reason", "Where"], rows)


def model_card(model: dict[str, str]) -> tuple[str, str, str]:
    """Returns a model's name, and what it was trained and validated on."""
    unknown = "Not stated in a CSV of results; see `cytotriage model show`."
    name = f"{model.get('name', '')} {model['digest'][:12]}".strip()
    if "notice" in model:  # a methylation model's, which says if it is simulated
        name, unknown = (
            f"{name}. {model['notice'].removesuffix('.')}",
            unknown.replace("model show", "methylation show"),
        )
    return printable(name), printable(model.get("trained_on", unknown)), printable(model.get("validated_on", unknown))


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
            printable(" vs ".join(population.tests[name].label for name in comparison.tests)),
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
    first = _has_p_values(population) and reference(population)
    versus = f", and P against {label(population.tests[first])}" if first else ""
    return f"Under each estimate: its 95% interval{versus}. {definitions(population)}".strip()


def manuscript_table(population: Population) -> TextTable:
    """Returns the table of referral with one line in each cell, and P values in columns of their own."""
    compared = [name for name in EFFICIENCY[:-1] if f"{name}_p" in vars(PairedTests())] * _has_p_values(population)

    def cells(name: str, measures: Accuracy) -> list[Cell]:
        strategy, counts, p_values = population.tests[name], measures.counts, _p_values(population, name)
        texts = [f"{counts.positives:,}/{strategy.patients:,}", f"{counts.true_positives:,}/{strategy.cases:,}"]
        for measure in EFFICIENCY[:-1]:
            texts.append(numbers.in_one_line(getattr(measures, measure), _MEASURES[measure][1]))
            if measure in compared:
                p = numbers.p_value(p_values[f"{measure}_p"]) if p_values else "\u2014"
                texts.append("Ref." if name == reference(population) else p)
        return [(text,) for text in texts]

    header = ["Referred, n/N", "Cases found, n/N"]
    for measure in EFFICIENCY[:-1]:
        header += [f"{_MEASURES[measure][0].replace('Positive', 'Referred')} (95% CI)", *["P"] * (measure in compared)]
    return _by_strategy(population, header, cells)


def _has_p_values(population: Population) -> bool:
    return len({each.column for _, each, _ in with_cutoffs(population)}) > 1


def _p_values(population: Population, name: str) -> dict[str, float | None]:
    """Returns a strategy's P values against the reference."""
    pair = reference(population), name
    return next((vars(each.paired) for each in population.comparisons if each.tests == pair), {})


def _by_strategy(population: Population, header: list[str], cells: Callable[[str, Accuracy], list[Cell]]) -> TextTable:
    rows = [[(label(strategy),), *cells(name, measures)] for name, strategy, measures in with_cutoffs(population)]
    return TextTable(["Test", *header], rows)


def _measure_cells(population: Population, name: str, measures: tuple[str, ...]) -> list[Cell]:
    if not (values := population.tests[name].accuracy):
        return [("no cut-off",)] * len(measures)
    p_values, cells = _p_values(population, name), []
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


def summary(study: Study) -> str:
    return "\n\n".join(filter(None, _paragraphs(study)))


def _paragraphs(study: Study) -> Iterator[str]:
    overall = study.overall
    yield printable(f"{study.source}: {size(overall)}. The endpoint is {study.endpoint}.")
    yield "\n".join(f"Note: {printable(note.message)} {note_lines(note)}".strip() for note in study.notes)
    for join in study.joins:
        yield aligned(join_table(join), f"{join_summary(join)}.") or f"{join_summary(join)}."
    yield aligned(accuracy_table(overall))
    yield aligned(efficiency_table(overall), without=("Sensitivity, %", "Specificity, %", "Referred, %"))
    yield aligned(comparison_table(overall), "P values of paired tests")
    yield aligned(area_table(overall))
    if patients := study.plan.programme_size:
        yield aligned(projection_table(overall, patients), f"In a programme of {patients:,}")
    for subgroup in study.subgroups:
        yield aligned(accuracy_table(subgroup), printable(subgroup.name))
    yield f"{footnote(overall)}\n{printable(assumption(study))}\n{SCOPE}"
    yield "\n".join(model_status(*model_card(model)) for model in study.models)
