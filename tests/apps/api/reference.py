"""Writes the second half of docs/api.md from proto/ and its comments."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

from cytotriage.v1.cases_pb2 import ReportReleased
from tests.apps.api.lab import METHODS

REPOSITORY = Path(__file__).parents[3]
PAGE = REPOSITORY / "docs/api.md"
MARK = "<!-- `make proto` writes the rest. -->"
# Where a descriptor keeps these, as a comment's location counts them.
MESSAGES, SERVICES, MEMBERS = 4, 6, 2


@cache
def comments():
    """By the full name of what each describes."""
    with tempfile.TemporaryDirectory() as folder:
        sources = [str(path.relative_to(REPOSITORY)) for path in REPOSITORY.glob("proto/cytotriage/v1/*.proto")]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", "--include_source_info", f"-o{folder}/set"]
        subprocess.run([*protoc, *sources], cwd=REPOSITORY, check=True)
        files = FileDescriptorSet.FromString(Path(folder, "set").read_bytes()).file
    found = {}
    for file in files:
        texts = {tuple(each.path): " ".join(each.leading_comments.split()) for each in file.source_code_info.location}
        for kind, holders, members in (MESSAGES, file.message_type, "field"), (SERVICES, file.service, "method"):
            for index, holder in enumerate(holders):
                found[f"{file.package}.{holder.name}"] = texts[kind, index]
                for place, member in enumerate(getattr(holder, members)):
                    found[f"{file.package}.{holder.name}.{member.name}"] = texts[kind, index, MEMBERS, place]
    return found


def type_of(field, shared):
    message = field.message_type
    if message and message.GetOptions().map_entry:
        return f"map of {type_of(message.fields_by_name['value'], shared)}"
    if message and message.name != "Timestamp":
        shared.setdefault(message.name, message)
        name = f"[{message.name}](#{message.name.lower()})"
    else:
        name = "time" if message else FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    is_optional = field.has_presence and field.type != FieldDescriptor.TYPE_MESSAGE
    return f"list of {name}" if field.is_repeated else f"optional {name}" if is_optional else name


def rows(message, said, shared, lead=""):
    return [f"|{lead} `{each.name}` | {type_of(each, shared)} | {said[each.full_name]} |" for each in message.fields]


def updated_page():
    said, shared, lines, service = comments(), {}, [], None
    for method in METHODS.values():
        described = method.descriptor
        if described.containing_service != service:
            service = described.containing_service
            lines += [f"## {service.name}", ""]
        roles = ", ".join(sorted(method.roles))
        lines += [f"### {described.name}", "", f"{said[described.full_name]} Roles: {roles}.", ""]
        fields = rows(described.input_type, said, shared, " in |") + rows(described.output_type, said, shared, " out |")
        lines += ["| | Field | Type | Meaning |", "|---|---|---|---|", *fields, ""] if fields else []
    lines += ["## Messages", ""]
    shared["ReportReleased"], written = ReportReleased.DESCRIPTOR, set()
    while unwritten := [name for name in shared if name not in written]:
        written.add((message := shared[unwritten[0]]).name)
        lines += [f"### {message.name}", "", *([said[message.full_name], ""] if said[message.full_name] else [])]
        lines += ["| Field | Type | Meaning |", "|---|---|---|", *rows(message, said, shared), ""]
    return "\n".join([PAGE.read_text().partition(MARK)[0] + MARK, "", *lines])


if __name__ == "__main__":
    PAGE.write_text(updated_page())
