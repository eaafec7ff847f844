"""Numbers and sentences that the page, the figures and the terminal share."""

from cytotriage.common.phrases import counted, first_few, printable
from cytotriage.study.notes import Note
from cytotriage.study.result import Population, Strategy, Study

SCOPE = (
    "For research use. These figures describe the tests in this table, in these patients, and nothing else. "
    "They are no advice on a patient's management."
)
_LINES_SHOWN = 8


def rule(strategy: Strategy) -> str:
    return strategy.rule.replace(">=", "≥ ").replace("<=", "≤ ")


def label(strategy: Strategy) -> str:
    return f"{printable(strategy.column)} {rule(strategy)}".strip()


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
    if not note.lines:
        return ""
    return f"Line{'s' * (len(note.lines) > 1)} {first_few(note.lines, _LINES_SHOWN)} of {printable(note.file)}."


def model_card(model: dict[str, str]) -> tuple[str, str, str]:
    """Returns a model's name, and what it was trained and validated on."""
    unknown = "Not stated in a CSV of results; see `cytotriage model show`."
    name = f"{model.get('name', '')} {model['digest'][:12]}".strip()
    return printable(name), printable(model.get("trained_on", unknown)), printable(model.get("validated_on", unknown))
