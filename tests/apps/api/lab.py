"""The API on loopback in the test's own process, over a `Rig`."""

import copy
import json
from dataclasses import asdict
from functools import cache
from pathlib import Path

import requests

from cytotriage.apps.api import routes
from cytotriage.apps.methylation import server
from cytotriage.cases import users
from cytotriage.cases.db.case_tables import Queue
from cytotriage.cases.scans.lifecycle import get_scan
from cytotriage.detection.result import ThickGroup, UnreadArea
from cytotriage.runtime.storage.manifest import new_id
from tests.pipeline.rig import analysed, final_result

METHODS = routes.METHODS | server.METHODS
DESCRIPTION = Path(__file__).parents[3] / "services/cytotriage/v1/openapi.json"


@cache
def _schemas():
    return json.loads(DESCRIPTION.read_text())["components"]["schemas"]


def check_values(value, schema):
    """A generated client fails on a value that the description does not allow, so every test's replies are checked."""
    schema = _schemas()[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    assert value in schema.get("enum", [value])
    for item in value if "items" in schema else ():
        check_values(item, schema["items"])
    for name in schema["properties"].keys() & value if "properties" in schema else ():
        check_values(value[name], schema["properties"][name])


class ApiError(Exception):
    def __init__(self, reply):
        super().__init__(f"{reply.json()['code']}: {reply.json()['message']}")
        self.status = reply.status_code


class Client:
    """`client.ListCases(search="A")` gives the reply's JSON, or raises ApiError."""

    def __init__(self, url, name, token):
        self.url, self.name, self.token = url, name, token
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.headers["Authorization"] = f"Bearer {token}"

    def __getattr__(self, method):
        def call(**fields):
            reply = self.http.post(self.url + METHODS[method].path, json=fields)
            if not reply.ok:
                raise ApiError(reply)
            check_values(reply := reply.json(), {"$ref": METHODS[method].descriptor.output_type.name})
            return reply

        return call

    def case(self, case_id):
        return self.GetCase(case_id=case_id)

    def change_scan(self, method, scan_id, **fields):
        """AssignScan, DismissScan or PlaceScan, on the scan as it now stands."""
        version = self.GetScan(scan_id=scan_id)["scan"]["version"]
        return getattr(self, method)(scan_id=scan_id, version=version, **fields)

    def add_to_run(self, name, **fields):
        """SaveRun, whether or not the run exists."""
        versions = {run["name"]: run["version"] for run in self.ListRuns(page_size=1000)["runs"]}
        return self.SaveRun(name=name, version=versions.get(name.upper(), 0), **fields)

    def findings(self, case_id):
        analyses = [scan["analysis"]["id"] for scan in self.case(case_id)["scans"] if "analysis" in scan]
        return [finding for each in analyses for finding in self.ListCells(analysis_id=each)["findings"]]

    def say(self, verdict, *findings):
        for finding in findings:
            self.SetVerdicts(
                analysis_id=finding["analysis_id"], verdicts=[{"finding_id": finding["id"], "verdict": verdict}]
            )

    def sign(self, case_id, call, **fields):
        return self.SignCase(**{"case_id": case_id, "version": self.case(case_id)["version"], "call": call} | fields)

    def sign_positive(self, case_id, **fields):
        self.say("confirmed", self.findings(case_id)[0])
        return self.sign(case_id, "positive", **fields)


class Lab:
    def __init__(self, rig, url, slide):
        self.rig, self.url, self.slide = rig, url, slide

    def user(self, name, *roles):
        with self.rig.database.writing() as session:
            users.set_user(session, "test", name, roles or ["reviewer"])
            _, token = users.create_token(session, "test", name, "", 1)
        client = Client(self.url, name, token)
        client.GetSession()  # which makes them one of the readers at work
        return client

    def scan(self, accession, cells=0, groups=0, reasons=(), areas=(), **manifest):
        """A scan with this result, without the wait. Gives its case's id, if it has one."""
        scan_id = self.rig.upload(self.slide, **{"accession": accession, "sha256": new_id() * 2} | manifest)
        self.conclude(cells, groups, reasons, areas)
        return self.case_id(scan_id)

    def conclude(self, cells=0, groups=0, reasons=(), areas=()):
        self.rig.commit(self.rig.claim(Queue.TILER), final_result(result_of(self.slide, cells, groups, reasons, areas)))

    def case_id(self, scan_id):
        with self.rig.database.reading() as session:
            return get_scan(session, scan_id).case_id


def area(x_px, y_px, diameter_um, cause, shows_chromogen=False):
    return asdict(UnreadArea(x_px, y_px, diameter_um, cause, shows_chromogen))


def result_of(slide, cells=0, groups=0, reasons=(), areas=()):
    def spots(count, score):
        return [
            {"x_px": 100 + i % 900, "y_px": 100 + i // 9, "z_um": 0.0, "score": score - i / 1e5} for i in range(count)
        ]

    result = copy.deepcopy(analysed(slide))
    result["qc"]["places_to_view"] = groups + len(areas)
    return result | {
        "call": "positive" if cells else "unsatisfactory" if reasons else "negative",
        "borderline": cells == 1,
        "reasons": list(reasons),
        "ds_cells": cells,
        "cells": spots(cells, 0.99),
        "candidates": spots(24, 0.3),
        "thick_groups": [asdict(ThickGroup(500, 500 + i, 90.0)) for i in range(groups)],
        "unread_areas": list(areas),
    }
