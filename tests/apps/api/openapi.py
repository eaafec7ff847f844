"""Writes the API's OpenAPI description from proto/ and its comments. The server gives it at /openapi.json."""

import json
import re
from typing import get_args

from google.protobuf.descriptor import FieldDescriptor as Field

from cytotriage.cases.db.case_tables import ScanState, Status
from cytotriage.cases.db.lab_tables import OrderState
from cytotriage.cases.db.review_tables import DeliveryState, VerdictValue
from cytotriage.cases.plates.stored_plates import MatchState
from cytotriage.cases.review.blockers import Step
from cytotriage.cases.review.signing import ACTIONS
from cytotriage.common.calls import CALLS, Call
from cytotriage.detection.staining import ControlStatus
from cytotriage.methylation.qmsp import plate, results
from tests.apps.api.lab import DESCRIPTION, METHODS
from tests.apps.api.reference import comments

# proto/ has these as strings, so that JSON spells them as the commands do. Each list is the server's own.
ENUMS = {
    "CaseStatus": (
        Status,
        "CaseSummary.status ListCasesRequest.statuses SignCaseResponse.status OtherCase.status OpenCases.status "
        "Match.case_status",
    ),
    "Call": (
        CALLS,
        "CaseSummary.machine_call ListCasesRequest.machine_call CallOption.call SignCaseRequest.call SlideResult.call "
        "AnalysisSummary.call AnalysisSummary.earlier_calls SetSlideSummary.key_call SetSlideSummary.machine_call "
        "GetReadingResponse.key_call GetReadingResponse.call FinishReadingRequest.call ReadingSummary.call "
        "Discordance.machine_call Discordance.call DiscordantCase.machine_call DiscordantCase.call "
        "DiscordantCase.second_call DiscordantCase.latest_call",
    ),
    "SignedCall": (
        [*CALLS, *(f"methylation_{call}" for call in CALLS)],
        "CaseSummary.signed_call OtherCase.signed_call Signature.call Report.call ReportSummary.call",
    ),
    "MethylationCall": (
        [Call.POSITIVE, Call.NEGATIVE, "no_call"],
        "CaseSummary.methylation_call Report.methylation_call",
    ),
    "SampleCall": ([Call.POSITIVE, Call.NEGATIVE], "SampleScore.call"),
    "SigningStep": (Step, "Signature.step GetCaseResponse.step"),
    "RepeatRequest": (
        ["", *ACTIONS],
        "CaseSummary.action Signature.action Report.action ReportSummary.action Draft.action SignCaseRequest.action",
    ),
    "VerdictValue": (["", *VerdictValue], "Finding.verdict Verdict.verdict"),
    "ScanState": (ScanState, "ScanSummary.state GetProgressResponse.state"),
    "ControlStatus": (ControlStatus, "RunSummary.status ControlSummary.status Control.status"),
    "PlateStatus": (get_args(results.Status), "PlateSummary.status PlateRun.status"),
    "WellRole": (get_args(plate.Role), "Well.role ControlCheck.role"),
    "MatchState": (MatchState, "Match.state"),
    "DeliveryState": ([*DeliveryState, "delivered"], "Delivery.state"),
    "OrderState": ([each for each in OrderState if each != OrderState.DROPPED], "PatientOrder.state"),
}
ENUM_OF = {field: name for name, (_, fields) in ENUMS.items() for field in fields.split()}
_NEEDS_ENUM = re.compile(r"(\w+_)?(status|statuses|state|calls?|verdict)")
_TEXT, _FILE = {"type": "string"}, {"schema": {"type": "string", "format": "binary"}}
# JSON carries 64-bit integers as text.
_SCALARS = {
    Field.TYPE_BOOL: {"type": "boolean"},
    Field.TYPE_STRING: _TEXT,
    Field.TYPE_BYTES: {"type": "string", "format": "byte"},
    **dict.fromkeys((Field.TYPE_DOUBLE, Field.TYPE_FLOAT), {"type": "number", "format": "double"}),  # noqa: RUF024
    **dict.fromkeys((Field.TYPE_INT32, Field.TYPE_SINT32), {"type": "integer", "format": "int32"}),  # noqa: RUF024
    Field.TYPE_UINT32: {"type": "integer", "format": "int64", "minimum": 0},
    Field.TYPE_UINT64: {"type": "string", "format": "uint64"},
}
_ERROR = {"type": "object", "required": ["code", "message"], "properties": {"code": _TEXT, "message": _TEXT}}


def _reference(name):
    return {"$ref": f"#/components/schemas/{name}"}


def _json(name):
    return {"application/json": {"schema": _reference(name)}}


def _described(text):
    return {"description": text} if text else {}


def _messages_in(roots):
    """Returns these messages and all that they hold, by name."""
    found, waiting = {}, [*roots]
    while waiting:
        message = waiting.pop()
        if message.name != "Timestamp" and message.full_name not in found:
            found[message.full_name] = message
            waiting += [field.message_type for field in message.fields if field.message_type]
    return {each.name: each for each in found.values() if not each.GetOptions().map_entry}


def _field_schema(field):
    message = field.message_type
    if message and message.GetOptions().map_entry:
        return {"type": "object", "additionalProperties": _field_schema(message.fields_by_name["value"])}
    if message:
        one = {"type": "string", "format": "date-time"} if message.name == "Timestamp" else _reference(message.name)
    elif enum := ENUM_OF.get(f"{field.containing_type.name}.{field.name}"):
        one = _reference(enum)
    else:
        one = _SCALARS[field.type]
        assert not (one is _TEXT and _NEEDS_ENUM.fullmatch(field.name)), f"List {field.full_name} in ENUMS."
    return {"type": "array", "items": one} if field.is_repeated else one


def _message_schema(message, is_sent):
    """A reply writes out every field that cannot be absent. A request may leave out any."""
    properties = {each.name: _field_schema(each) | _described(comments()[each.full_name]) for each in message.fields}
    required = [each.name for each in message.fields if not (is_sent or each.has_presence)]
    schema = {"type": "object", **_described(comments()[message.full_name]), "properties": properties}
    return schema | ({"required": required} if required else {})


def _operation(method, **changes):
    described = method.descriptor
    replies = {"200": {"description": "The reply.", "content": changes.pop("reply", _json(described.output_type.name))}}
    operation = {
        "operationId": described.name,
        "tags": [described.containing_service.name],
        "description": f"{comments()[described.full_name]} Roles: {', '.join(sorted(method.roles))}.",
        "requestBody": {"required": True, "content": _json(described.input_type.name)},
        "responses": replies | dict.fromkeys(("4XX", "5XX"), {"$ref": "#/components/responses/Error"}),  # noqa: RUF024
    }
    return {name: value for name, value in (operation | changes).items() if value is not None}


def _file_paths():
    """JSON cannot stream, so files have plain routes."""
    headers = [
        {"name": name, "in": "header", "required": is_required, "description": "Percent-encoded.", "schema": _TEXT}
        for name, is_required in (("X-File-Name", True), ("X-Accession", False))
    ]
    slide = {"required": True, "content": {"application/octet-stream": _FILE}}
    report_id = {"name": "report_id", "in": "path", "required": True, "schema": _TEXT}
    content = {"application/pdf": _FILE, "application/octet-stream": _FILE}  # some generators know only the second
    pdf = {"operationId": "GetReportPdf", "parameters": [report_id], "reply": content}
    return {
        "/slides": {"put": _operation(METHODS["SubmitSlide"], parameters=headers, requestBody=slide)},
        "/reports/{report_id}.pdf": {"get": _operation(METHODS["GetReport"], requestBody=None, **pdf)},
    }


def description():
    unary = [method for method in METHODS.values() if not method.descriptor.client_streaming]
    sent = _messages_in(method.descriptor.input_type for method in unary)
    messages = sent | _messages_in(method.descriptor.output_type for method in METHODS.values())
    schemas = {name: _message_schema(message, name in sent) for name, message in messages.items()}
    others = {name: {"type": "string", "enum": [*values]} for name, (values, _) in ENUMS.items()} | {"ApiError": _ERROR}
    assert not schemas.keys() & others.keys()
    assert ENUM_OF.keys() <= {f"{name}.{field}" for name, each in messages.items() for field in each.fields_by_name}
    return {
        "openapi": "3.1.0",
        "info": {"title": "cytotriage", "version": "v1", "description": "For research use. See docs/api.md."},
        "security": [{"token": []}],
        "paths": {method.path: {"post": _operation(method)} for method in unary} | _file_paths(),
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": {"description": "The message is fit to show.", "content": _json("ApiError")}},
            "schemas": dict(sorted((schemas | others).items())),
        },
    }


def text():
    return json.dumps(description(), indent=1) + "\n"


if __name__ == "__main__":
    DESCRIPTION.write_text(text())
