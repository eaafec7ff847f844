"""`serve` and the commands around it, as a laboratory meets them."""

import csv
import os
import shutil
import signal
import stat

import pytest

from tests.slides import builders
from tests.stack.disruptions import frozen, full_disk
from tests.stack.fault_run import MARKER, POISON_WIDTH_PX
from tests.stack.processes import SHORT_LEASE, ServiceProcess, json_lines, run_command, shorter_waits
from tests.stack.servers import free_port, has_ended, wait_until


class Lab:
    def __init__(self, folder):
        self.folder, self.data, self.watched = folder, folder / "data é", folder / "scans"
        self.watched.mkdir()

    def serve(self, *arguments, **settings):
        command = ["serve", "--data", self.data, "--watch", self.watched, "--quiet-s=0.2", *arguments]
        return ServiceProcess(command, shorter_waits(SHORT_LEASE) | settings, self.folder / "serve.log")

    def command(self, *arguments, check=True):
        return run_command(*arguments, "--data", self.data, check=check)

    def results(self):
        return {scan["file"]: scan for scan in json_lines("results", "--data", self.data)}


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def wait_for_ends(serve, count):
    endings = ("scan analysed", "scan refused", "scan failed")
    wait_until(lambda: sum(len(serve.events(each)) for each in endings) >= count, 240, f"{count} scans to end")


def test_a_day_with_a_rescan_a_conflict_and_a_broken_file(lab, simulated):
    small = {"diameter_mm": 1, "cells": 150}
    files = {
        f"{MARKER}-1_first.ndpi": simulated(**small, ds_cells=4, barcode=f"{MARKER}-1", label=MARKER)[0],
        f"{MARKER}-1_rescan.ndpi": simulated(**small, single_stain_fraction=0)[0],
        f"{MARKER}-2_muddled.ndpi": simulated(**small, ds_cells=2, barcode=f"{MARKER}-3")[0],
    }
    with lab.serve("--accession-pattern=^([^_]+)_", "--patience-s=0.5") as serve:
        for name, path in files.items():
            shutil.copyfile(path, lab.watched / name)
        (lab.watched / f"=1+{MARKER}\x1b.ndpi").write_bytes(path.read_bytes()[:5000])
        wait_for_ends(serve.wait_ready(), 4)
        first, rescan, muddled, broken = map(lab.results().get, [*files, f"=1+{MARKER}\\x1b.ndpi"])
        assert (first["call"], rescan["call"], rescan["case_call"]) == ("positive", "unsatisfactory", "positive")
        assert (muddled["held"], "accession" in muddled) == ("accession_conflict", False)
        assert (broken["state"], broken["error"]["reason"], "call" in broken) == ("refused", "truncated", False)
        table = lab.command("results").stdout
        assert all(text in table for text in ("another scan of this case is POSITIVE", "HELD", "No real dual-stain"))
        assert "need a person to choose" in lab.command("doctor", check=False).stdout
        assert serve.metric("cytotriage_scans", state="held") == 1

        lab.command("assign", muddled["scan"][:8], f" {MARKER}-3 ")
        lab.command("retry", first["scan"][:6], "--exhaustive")
        wait_for_ends(serve, 5)
        assert serve.metric("cytotriage_calls_total", call="positive") == 2
        said = "".join(serve.lines) + serve.get("/metrics")[1]
        assert serve.stop() == 0
    assert MARKER.lower() not in (said + repr(list(lab.data.rglob("*")))).lower()
    assert stat.S_IMODE(lab.data.stat().st_mode) == 0o700

    lab.command("results", "--csv", export := lab.folder / "results.csv")
    with export.open(encoding="utf-8-sig", newline="") as file:
        rows = {row["scan"]: row for row in csv.DictReader(file)}
    assert [rows[first["scan"]][name] for name in ("ds_cells", "exhaustive", "earlier_calls")] == [
        "4",
        "True",
        "positive",
    ]
    assert rows[muddled["scan"]]["accession"] == f"{MARKER}-3".upper()
    assert rows[broken["scan"]]["file"].startswith("'=1+")


def test_a_kill_in_mid_slide_and_a_moved_data_folder_lose_and_repeat_nothing(lab, simulated):
    path, _ = simulated(diameter_mm=8, ds_cells=9)
    shutil.copyfile(path, lab.watched / "a.ndpi")
    with lab.serve() as serve:
        wait_until(lambda: any(each["stage"] == "tile" for each in serve.events("task started")), 60, "a tile task")
        with frozen(serve):
            assert lab.results()["a.ndpi"]["state"] == "running"
            family = serve.family
            serve.process.kill()  # only the command: the process that works must follow it
            os.killpg(serve.process.pid, signal.SIGCONT)
        wait_until(lambda: all(map(has_ended, family)), 15, "the worker to end")
    lab.data = lab.data.rename(lab.folder / "moved")
    records = [lab.data / name for name in ("cytotriage.db", "store", "work")]
    for each in records:
        each.chmod(0o755)  # as a copy may leave them
    with lab.serve() as serve:
        wait_for_ends(serve, 1)
    assert not serve.events("scan recorded")
    assert [each.stat().st_mode & 0o007 for each in records] == [0, 0, 0]
    assert lab.results()["a.ndpi"]["cells"] == json_lines("analyze", path)[0]["cells"]


def test_it_outlives_a_crash_and_a_full_disk(lab, small_positive):
    builders.ndpi(lab.watched / "poison.ndpi", builders.picture(POISON_WIDTH_PX, 256))
    with lab.serve(CRASH_ON_WIDTH_PX=str(POISON_WIDTH_PX)) as serve:
        wait_until(lambda: serve.events("the service died, and starts again"), 60, "a crash")
        (lab.watched / "poison.ndpi").unlink()
        with full_disk(serve.wait_ready()):
            shutil.copyfile(small_positive[0], lab.watched / "a.ndpi")
            wait_until(lambda: serve.get("/readyz")[0] == 503, 60, "the fault to show")
        wait_until(lambda: serve.events("scan analysed"), 120, "the result")
    assert lab.results()["a.ndpi"]["call"] == "positive"


def test_a_file_that_crashes_the_uploader_is_kept_and_refused_and_the_rest_go_on(lab, small_positive):
    builders.ndpi(lab.watched / "poison.ndpi", builders.picture(POISON_WIDTH_PX, 256))
    shutil.copyfile(small_positive[0], lab.watched / "a.ndpi")
    with lab.serve("--patience-s=0", CRASH_ON_WIDTH_PX=str(POISON_WIDTH_PX), CRASH_IN="is_whole") as serve:
        wait_for_ends(serve, 2)
    assert "crashed the uploader 4 times" in lab.results()["poison.ndpi"]["error"]["message"]
    assert lab.results()["a.ndpi"]["call"] == "positive"


def test_mistakes_are_named(lab):
    def refusal(*arguments):
        done = run_command(*arguments, check=False)
        assert done.returncode == 2
        return done.stderr

    serve_on = ["serve", "--data", lab.data, f"--port={free_port()}"]
    assert "There is no database in" in refusal("results", "--data", lab.data)
    assert "lies in the watched folder" in refusal(*serve_on, "--watch", lab.folder)
    assert "no folder" in refusal(*serve_on, "--watch", lab.folder / "unmounted")
    assert "not a usable model bundle" in refusal(*serve_on, "--model", lab.watched)
    with lab.serve() as serve:
        serve.wait_ready()
        assert "Another `cytotriage serve`" in refusal(*serve_on)
        assert "--port" in refusal("serve", "--data", lab.folder / "other", f"--port={serve.port}")
        assert "HTTPS" in refusal(*serve_on, "--host=0.0.0.0")
        typed = run_command("migrate", "--database-url=junk", settings={"CYTOTRIAGE_DATA": str(lab.data)}, check=False)
        assert "must look like postgresql://" in typed.stderr
        assert "No scan has the id" in refusal("retry", "abcdef", "--data", lab.data)
        assert lab.command("results").stdout == "No scans.\n"
        lab.watched.rmdir()
        wait_until(lambda: "folder_unreadable" in serve.get("/readyz")[1], 60, "the folder to be missed")
