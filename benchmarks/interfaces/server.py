"""`serve` on the laboratory, with a client, a browser and a laboratory system."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import psutil
from hl7.client import MLLPClient
from playwright.sync_api import Page

from benchmarks import browser
from benchmarks.interfaces.bench import USER, Bench
from benchmarks.processes import Run
from tests.apps.api.lab import Client
from tests.lis.peers import Receiver
from tests.stack.processes import ServiceProcess
from tests.stack.servers import LOOPBACK, free_port

_ENOUGH_S = 0.5


def cpu_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def peak_mib(process: psutil.Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


@contextmanager
def start_serve(bench: Bench, data: Path, *options: object) -> Iterator[ServiceProcess]:
    with ServiceProcess(["serve", "--data", data, *options], bench.environment, bench.out) as serve:
        serve.wait_ready().sign_in_link()  # which is printed once the API listens
        yield serve
        serve.stop()


class Server:
    def __init__(self, bench: Bench, stack: ExitStack) -> None:
        self.bench, self._stack, self._orders_port = bench, stack, free_port()
        self.receiver = stack.enter_context(Receiver())
        models = [f"--methylation-models={each}" for each in (bench.panel, bench.epic / "index.json")]
        hl7 = f"--hl7-orders=mllp://{LOOPBACK}:{self._orders_port}", f"--hl7-results={self.receiver.url}"
        token = bench.new_token()[1]
        serve = stack.enter_context(start_serve(bench, bench.data, *models, *hl7))
        self.api = Client(serve.url, USER, token)
        self._process = next(p for p in serve.family if any(c.laddr.port == serve.port for c in p.net_connections()))

    @cached_property
    def page(self) -> Page:
        return self._stack.enter_context(browser.signed_in(self.api.CreateSignInLink(user=USER)["url"]))

    @cached_property
    def orders(self) -> MLLPClient:
        return self._stack.enter_context(MLLPClient(LOOPBACK, self._orders_port))

    def timed(self, prepare: Callable[[], Callable[[], object]], repeats: int) -> Run:
        """The median wall time of the work that `prepare` gives, and the API process's mean CPU time and its peak."""
        Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")  # which starts its peak afresh
        walls_s, cpus_s = [], []
        while len(walls_s) < repeats and (len(walls_s) < 3 or sum(walls_s) < _ENOUGH_S):
            work = prepare()
            cpu_before_s, started = cpu_s(self._process), time.perf_counter()
            work()
            walls_s.append(time.perf_counter() - started)
            cpus_s.append(cpu_s(self._process) - cpu_before_s)
        return Run(statistics.median(walls_s), statistics.mean(cpus_s), peak_mib(self._process))
