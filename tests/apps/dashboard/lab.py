"""A running `serve`, and the API calls that set a scene for the browser."""

import itertools
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import requests

from cytotriage import SlideSpec, simulate
from tests.stack.processes import ServiceProcess
from tests.stack.servers import LOOPBACK, wait_until

# In every accession and file name, so that a leak of either can be seen.
MARKER = "QZ77"
TIMEOUT_S = 120
_serials = itertools.count(1)


@dataclass(frozen=True)
class Case:
    id: int
    accession: str


def new_accession():
    return f"{MARKER}-{next(_serials):03}"


@cache
def _simulated(**changes):
    spec = {"diameter_mm": 1.2, "cells": 250, "single_stain_fraction": 0.15, "seed": 1}
    with TemporaryDirectory() as folder:
        simulate(path := Path(folder, "slide.ndpi"), SlideSpec(**spec | changes))
        return path.read_bytes()


def write_slide(path, **changes):
    """Too scant to be adequate, so a negative needs a comment.

    The pixels do not depend on which tests ran before. Bytes at the end keep the file from being a duplicate.
    """
    path.write_bytes(_simulated(**changes) + next(_serials).to_bytes(4))
    return path


class Client:
    def __init__(self, link):
        self.url = link.partition("/sign-in")[0]
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.headers["X-Cytotriage-Csrf"] = "1"
        self.http.get(link, timeout=TIMEOUT_S).raise_for_status()

    def call(self, method, **request):
        reply = self.http.post(f"{self.url}/cytotriage.v1.{method}", json=request, timeout=TIMEOUT_S)
        assert reply.ok, reply.text
        return reply.json()

    def case(self, case):
        return self.call("CaseService/GetCase", case_id=case.id)

    def findings(self, case):
        analysis_id = self.case(case)["scans"][0]["analysis"]["id"]
        return self.call("CellService/ListCells", analysis_id=analysis_id)["findings"]

    def verdicts(self, case):
        return {finding["id"]: finding["verdict"] for finding in self.findings(case) if finding["verdict"]}

    def sign(self, case, call, **fields):
        self.call("CaseService/SignCase", case_id=case.id, version=self.case(case)["version"], call=call, **fields)


class Lab:
    def __init__(self, folder: Path, *options):
        self.folder, self.watched = folder, folder / "scans"
        self.watched.mkdir()
        arguments = ["serve", "--data", folder / "data", "--watch", self.watched, "--user=first-user", "--quiet-s=0.2"]
        self.serve = ServiceProcess([*arguments, "--patience-s=1", *options], {}, folder / "serve.log")
        self.url = f"http://{LOOPBACK}:{self.serve.port}"

    def __enter__(self):
        self.serve.start()
        try:
            wait_until(lambda: not self.serve.is_running or self._printed_link(), TIMEOUT_S, "the sign-in link")
            assert self.serve.is_running, "".join(self.serve.lines)
            wait_until(lambda: self.serve.get("/healthz")[0] == 200, TIMEOUT_S, "the server")
            self.admin = Client(self._printed_link()[0])
        except BaseException:
            self.serve.kill()
            raise
        return self

    def __exit__(self, *exception):
        self.serve.kill()

    def add_user(self, *roles):
        name = f"{roles[0]}-{next(_serials)}"
        self.admin.call("AccessService/SetUser", name=name, roles=roles)
        return name

    def link(self, name):
        return self.admin.call("AccessService/CreateSignInLink", user=name)["url"]

    def client(self, name):
        return Client(self.link(name))

    def submit(self, content, file_name, accession=""):
        """Gives the scan, once its analysis has ended."""
        headers = {"X-File-Name": quote(file_name), "X-Accession": quote(accession)}
        reply = self.admin.http.put(f"{self.url}/slides", content, headers=headers, timeout=TIMEOUT_S)
        assert reply.ok, reply.text

        def scan():
            return self.admin.call("ScanService/GetScan", **reply.json())["scan"]

        wait_until(lambda: scan()["state"] not in ("waiting", "running"), TIMEOUT_S, "an analysis")
        return scan()

    def add_case(self, accession=None, file_name=f"{MARKER}.ndpi", **slide):
        """Or, given a case's accession, another scan of it."""
        content = write_slide(self.folder / "slide.ndpi", **slide).read_bytes()
        scan = self.submit(content, file_name, accession or new_accession())
        return Case(scan["case_id"], scan["accession"])

    def _printed_link(self):
        return re.search(r"http://\S+/sign-in\?code=\S+", "".join(self.serve.lines))
