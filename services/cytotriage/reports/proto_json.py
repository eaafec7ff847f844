"""Converts a protobuf message to JSON, in the same way for the commands, the API and the webhook."""

from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message


def json_fields(message: Message) -> dict[str, Any]:
    return MessageToDict(message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
