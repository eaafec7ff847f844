"""Both ends of the control calls, which share the storage port."""

import json
from contextlib import closing
from dataclasses import asdict
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.emulator.broker import Broker
from tests.emulator.faults import Fault, FaultPlan
from tests.emulator.s3_proxy import S3Proxy
from tests.emulator.stats import Recorder, Stats
from tests.emulator.web import Reply, Request

CONTROL_PATH = "/emulator/"


def answer_control(request: Request, faults: FaultPlan, recorder: Recorder, broker: Broker | S3Proxy) -> Reply:
    match request.method, request.path.removeprefix(CONTROL_PATH):
        case "PUT", "faults":
            plan = json.loads(request.body)
            faults.replace([Fault(**fault) for fault in plan["faults"]], plan["seed"])
        case "DELETE", "stats":
            recorder.reset()
        case "GET", "stats":
            return Reply.json(recorder.to_json(broker.unacked()))
        case _:
            return Reply.json({"error": "no such control call"}, 404)
    return Reply.json({})


class Control:
    """Steers a running emulator from any process, given its STORAGE_EMULATOR_HOST."""

    def __init__(self, storage_url: str):
        self.storage_url = storage_url

    def set_faults(self, *faults: Fault, seed: int = 0, **probabilities: float) -> None:
        """Replaces all faults; no arguments means none. `unavailable=0.1` stands for `Fault("unavailable", 0.1)`."""
        every = [*faults, *(Fault(name, probability) for name, probability in probabilities.items())]
        self._call("PUT", "faults", {"seed": seed, "faults": [asdict(fault) for fault in every]})

    def stats(self) -> Stats:
        return Stats.from_json(self._call("GET", "stats"))

    def reset_stats(self) -> None:
        self._call("DELETE", "stats")

    def _call(self, method: str, name: str, content: dict | None = None) -> dict:
        with closing(HTTPConnection(urlsplit(self.storage_url).netloc, timeout=30)) as connection:
            connection.request(method, CONTROL_PATH + name, content and json.dumps(content))
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(f"the emulator answered {response.status}: {response.read()}")
            return json.load(response)
