"""What blinded mode hides from a reader: methods, fields and cells.

`apps/web/rpc.py` applies it around every handler, so that none can forget it.
"""

from google.protobuf.message import Message

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.v1.cases_pb2 import ListCasesRequest
from cytotriage.v1.cells_pb2 import Finding

# Blinded mode shows as many cells as a negative slide has, so that the length of the gallery gives nothing away.
BLINDED_CELLS = 24
# The methods that are refused, and what each would show.
_REFUSED_METHODS = {
    "GetQuality": "the machine's calls",
    "GetResult": "the machine's result",
    **dict.fromkeys(
        ("ScoreSamples", "ScoreFile", "GetPlate", "AttachPlate", "DismissPositive", "WithdrawResults"),
        "methylation results",
    ),
}
# The fields that are cleared from every other reply, by message.
_HIDDEN_FIELDS = {
    "CaseSummary": ("machine_call", "ds_cells", "methylation_call"),
    "GetCaseResponse": ("reopened_because", "positive_plates", "other_cases"),
    "OrderDetails": ("other_results",),
    "Report": ("methylation_call",),
    "MethylationResult": ("score", "values", "reason"),
    "Withdrawal": ("reason",),
    "AnalysisSummary": ("call", "ds_cells", "borderline", "earlier_calls", "brown_examples", "red_examples"),
    "Finding": ("score", "above_threshold", "other_verdicts", "found_earlier"),
    "Quality": ("brown_cells", "red_nuclei", "brown_density", "red_density"),
}


def refusal(hidden: str) -> RefusedError:
    return RefusedError(Refusal.NOT_READY, f"Blinded mode hides {hidden}. Leave blinded mode first.")


def require_allowed(method_name: str, request: Message) -> None:
    if method_name in _REFUSED_METHODS:
        raise refusal(_REFUSED_METHODS[method_name])
    if isinstance(request, ListCasesRequest) and request.machine_call:
        raise refusal("the machine's calls")


def clear_hidden_fields(message: Message) -> None:
    for name in _HIDDEN_FIELDS.get(message.DESCRIPTOR.name, ()):
        message.ClearField(name)
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for part in value if field.is_repeated else [value]:
                clear_hidden_fields(part)


def is_shown(finding: Finding, rank: int) -> bool:
    return rank < BLINDED_CELLS if finding.kind == "cell" else not finding.found_earlier


def hidden_cell_ids(findings: dict[str, Finding]) -> set[str]:
    ranked = enumerate(findings.values())
    return {each.id for rank, each in ranked if each.kind == "cell" and not is_shown(each, rank)}
