"""The product's commands as child processes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.stack.servers import LOOPBACK, free_port, has_ended, wait_until

COMMAND = [sys.executable, "-m", "cytotriage"]

SHORT_LEASE = {"pipeline.tasks.LEASE_S": 6, "pipeline.tasks.RENEW_EVERY_S": 1.2}


def shorter_waits(seconds_by_constant):
    """The setting with which a process runs with these values for the product's constants."""
    return {"SHORTER_WAITS": json.dumps(seconds_by_constant)}


def environment(settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CYTOTRIAGE_")}
    # An installed package is compiled.
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    # The child runs the checkout that these tests are in, whichever one is installed.
    paths = os.pathsep.join(map(str, (Path(__file__).parent / "site", Path(__file__).parents[2] / "services")))
    return inherited | {"PYTHONPATH": paths, "NO_PROXY": LOOPBACK} | settings


def run_command(*arguments, settings=None, check=True):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], env=environment(settings or {}), capture_output=True, text=True, check=False
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def json_lines(*arguments, **options):
    return [json.loads(line) for line in run_command(*arguments, "--json", **options).stdout.splitlines()]


class ServiceProcess:
    """Its log comes through a pipe, so that a full disk does not silence it. It keeps its port when started again."""

    def __init__(self, arguments, settings, log_path):
        self.port = self.metrics_port = free_port()
        self.arguments, self.settings, self.log_path = [*map(str, arguments), f"--port={self.port}"], settings, log_path
        self.has_api = arguments[0] == "serve" or arguments[1] in ("api", "methylation")
        if arguments[0] != "upload":
            self.metrics_port = free_port()
            self.arguments.append(f"--metrics-port={self.metrics_port}")
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.lines = []
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(
            [*COMMAND, *self.arguments],
            env=environment(self.settings),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read_log, args=[self.process.stdout], daemon=True)
        self._reader.start()

    def wait_ready(self, timeout_s=90):
        def is_ready():
            return self.get("/readyz")[0] == 200 and (not self.has_api or self.get("/healthz", self.port)[0] == 200)

        wait_until(lambda: not self.is_running or is_ready(), timeout_s, self.log_path.stem)
        assert self.is_running, "".join(self.lines)
        return self

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def family(self):
        """The command, and the processes that it started."""
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.process.pid)
            return [parent, *parent.children(recursive=True)]
        return []

    def sign_in_link(self):
        """The latest that `serve` has printed."""
        wait_until(lambda: "Dashboard: " in "".join(self.lines), 90, "the sign-in link")
        return "".join(self.lines).rpartition("Dashboard: ")[2].split()[0]

    def kill(self):
        if self.is_running:
            family = self.family
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            wait_until(lambda: all(map(has_ended, family)), 15, "a killed service to end")
            self._reader.join()

    def stop(self):
        """Gives the exit status."""
        self.process.terminate()
        status = self.process.wait(60)
        self._reader.join()
        return status

    def get(self, path, port=None):
        try:
            reply = requests.get(
                f"http://{LOOPBACK}:{port or self.metrics_port}{path}", timeout=30, proxies={"http": ""}
            )
        except requests.ConnectionError:
            time.sleep(0.1)
            return None, ""
        return reply.status_code, reply.text

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = (
            each for family in text_string_to_metric_families(self.get("/metrics")[1]) for each in family.samples
        )
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    def events(self, message=None):
        parsed = [json.loads(line) for line in list(self.lines) if line.startswith("{") and line.endswith("}\n")]
        return [event for event in parsed if message in (None, event["message"])]

    def _read_log(self, pipe):
        with pipe, self.log_path.open("a", buffering=1) as log:
            for line in pipe:
                self.lines.append(line)
                log.write(line)
