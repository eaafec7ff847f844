"""A result's JSON, its class and its proto message stay one schema, and a stored call is never derived again."""

import json
import subprocess
import sys
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import pytest

from cytotriage.detection.result import Cause, Cell, Reason, StoredResult, ThickGroup, UnreadArea
from cytotriage.detection.staining import Control
from cytotriage.v1 import result_pb2
from tests.detection.test_rules import ADEQUATE, result

RELEASED = [
    row["result"]
    for path in sorted((Path(__file__).parents[1] / "pipeline/released").glob("database-*.json"))
    for row in json.loads(path.read_text())["rows"]["analyses"]
    if row["result"]
]
FULL = replace(
    result(ADEQUATE, 2),
    **dict.fromkeys(("candidates", "brown_examples", "red_examples"), (Cell(1, 2, 0.0, 0.25),)),
    thick_groups=(ThickGroup(3, 4, 50.0),),
    unread_areas=(UnreadArea(5, 6, 70.0, Cause.DARK),),
    control=Control("", 0, 0.0, ("no cells",)),
).stored()


def paths_in(value, prefix=""):
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value) if not each.name.startswith("_")}
    if isinstance(value, list | tuple):
        return {path for each in value for path in paths_in(each, prefix)}
    if not isinstance(value, dict):
        return set()
    return {path for name, each in value.items() for path in (prefix + name, *paths_in(each, f"{prefix}{name}."))}


def paths_of(message, prefix=""):
    for each in message.fields:
        yield prefix + each.name
        if each.message_type:
            yield from paths_of(each.message_type, f"{prefix}{each.name}.")


def test_the_json_the_class_and_the_proto_have_the_same_fields():
    written = paths_in(FULL.to_json())
    assert written == paths_in(FULL) | {"qc.coverage", "control.status"}  # which are properties
    of_refusals = {"file", "error", "error.reason", "error.message"}
    assert written == {*paths_of(result_pb2.SlideResult.DESCRIPTOR)} - of_refusals


def test_a_result_reads_back_as_it_was_written():
    read = StoredResult.from_json(json.loads(json.dumps(FULL.to_json())))
    assert read == FULL
    assert read.qc.is_taken_as_dual_stain


@pytest.mark.parametrize("stored", RELEASED)
def test_a_released_result_opens_and_gains_no_field(stored):
    read = StoredResult.from_json(stored)
    assert (read.call, len(read.cells), read.unread_areas) == (stored["call"], stored["ds_cells"], [])
    assert json.dumps(read.with_reasons([]).to_json()) == json.dumps(stored)


@pytest.mark.parametrize(
    ("qc", "call", "reasons"),
    [
        (replace(ADEQUATE, red_density=0.1), "negative", []),
        (ADEQUATE, "unsatisfactory", ["out_of_focus"]),
        (ADEQUATE, "unsatisfactory", []),
        (ADEQUATE, "positive", []),
    ],
)
def test_a_stored_call_stands_where_todays_rules_give_another(qc, call, reasons):
    today = result(qc, 0)
    assert today.call != call
    read = StoredResult.from_json(today.to_json() | {"call": call, "reasons": reasons})
    assert (read.with_reasons([]).call, read.reasons) == (call, reasons)
    blocked = read.with_reasons([Reason.CONTROL_FAILED]).to_json()
    assert blocked["call"] == ("positive" if call == "positive" else "unsatisfactory")
    assert blocked["reasons"] == [*reasons, "control_failed"]


def test_listing_results_loads_no_numpy():
    code = "import sys, cytotriage.cases.scans.listing; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
