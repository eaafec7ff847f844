"""Takes the machine's opinion out of a reply. It is done to whole replies, so that no method can forget."""

from google.protobuf.message import Message

_HIDDEN = {
    "CaseSummary": ("machine_call", "ds_cells", "methylation_call"),
    "GetCaseResponse": ("reopened_because", "positive_plates"),
    "Report": ("methylation_call",),
    "MethylationResult": ("score", "values", "reason"),
    "Withdrawal": ("reason",),
    "AnalysisSummary": ("call", "ds_cells", "borderline", "earlier_calls", "brown_examples", "red_examples"),
    "Finding": ("score", "above_threshold", "other_verdicts", "found_earlier"),
    "Quality": ("brown_cells", "red_nuclei", "brown_density", "red_density"),
}


def blind(message: Message) -> None:
    for name in _HIDDEN.get(message.DESCRIPTOR.name, ()):
        message.ClearField(name)
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for part in value if field.is_repeated else [value]:
                blind(part)
