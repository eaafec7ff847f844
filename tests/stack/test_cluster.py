"""The cluster as an operator meets it."""

import json
import shutil

import psutil
import pytest

from tests.apps.api.lab import Client
from tests.emulator import Fault
from tests.stack.cluster import SERVICES, Stack
from tests.stack.processes import ServiceProcess, json_lines, run_command, shorter_waits
from tests.stack.servers import free_port, has_ended, wait_until


@pytest.fixture
def stack(tmp_path):
    with Stack(tmp_path / "stack") as started:
        yield started


def test_analyze_serve_and_the_cluster_agree_and_tell_of_their_work(stack, simulated, tmp_path):
    for service in (*SERVICES, "tiler", "api"):
        stack.add(service, "--threads=1")
    stack.add_uploader("--quiet-s=0.2", "--poll-s=0.2")
    arguments = ["serve", "--data", tmp_path / "data", "--watch", stack.incoming, "--quiet-s=0.2"]
    with ServiceProcess(arguments, {}, tmp_path / "serve.log") as serve:
        stack.wait_ready()
        shutil.copyfile(simulated(diameter_mm=8, ds_cells=9)[0], stack.incoming / "wide.ndpi")
        shutil.copyfile(simulated(".svs", diameter_mm=1.5, cells=400, ds_cells=3)[0], stack.incoming / "small.svs")
        stack.wait_for_results(2)
        wait_until(lambda: len(serve.events("scan analysed")) == 2, 120, "serve's results")
    expected = {result.pop("file").rpartition("/")[2]: result for result in json_lines("analyze", stack.incoming)}
    assert [len(result["cells"]) for result in expected.values()] == [3, 9]
    for scans in json_lines("results", settings=stack.settings), json_lines("results", "--data", tmp_path / "data"):
        assert {scan["file"]: {name: scan[name] for name in expected["small.svs"]} for scan in scans} == expected

    dispatcher, aggregator = stack.services["dispatcher"], stack.services["aggregator"]
    assert aggregator.metric("cytotriage_calls_total", scanner="stack", call="positive") == 2
    assert stack.services["inference"].metric("cytotriage_stage_seconds_count", stage="score") == 3
    assert len(stack.events("model loaded")) == 1
    assert 0 < dispatcher.metric("cytotriage_uploader_heartbeat_age_seconds", scanner="stack") < 120
    assert dispatcher.metric("cytotriage_scans_recorded_total") == 2
    stack.command("access", "set", "reviewer-1", "--role=reviewer")
    reviewer = Client(
        stack.services["api"].url, "reviewer-1", stack.command("access", "token", "reviewer-1").stdout.strip()
    )
    case_id = reviewer.AssignScan(scan_id=stack.scans()[0]["scan"], accession="A")["case_id"]
    assert reviewer.GetTile(analysis_id=reviewer.findings(case_id)[0]["analysis_id"], level=9)["jpeg"]
    assert reviewer.sign_positive(case_id)["status"] == "signed"
    assert "token 1, until" in stack.command("access", "list").stdout
    stack.command("access", "revoke", "1")
    assert reviewer.http.get(reviewer.url).status_code == 401
    assert all(action in stack.command("audit").stdout for action in ("assign_scan", "view_images", "revoke_token"))
    assert "fault" not in stack.command("doctor").stdout
    for service in stack.services.values():
        family = service.family
        assert service.stop() == 0
        wait_until(lambda family=family: all(map(has_ended, family)), 15, "its processes to end")
        events = [json.loads(line) for line in service.lines]
        assert {event["message"] for event in events if event["severity"] != "INFO"} <= {"waiting to start"}


def test_services_wait_for_what_they_need_and_a_backlog_shows(stack, small_positive):
    stack.redis.stop()
    inference = stack.add("inference")
    wait_until(lambda: "No model is registered" in inference.get("/readyz")[1], 60, "inference to wait")
    dispatcher = stack.add("dispatcher")
    shutil.copyfile(small_positive[0], stack.incoming / "a.ndpi")
    stack.add_uploader("--quiet-s=0.2", "--poll-s=0.2")
    wait_until(stack.scans, 60, "the scan")
    wait_until(lambda: "Redis cannot be used" in inference.get("/readyz")[1], 60, "inference to miss Redis")
    assert [each.get(path)[0] for each in (dispatcher, inference) for path in ("/healthz", "/readyz")] == [200, 503] * 2
    assert dispatcher.metric("cytotriage_tasks", queue="tiler", state="queued") == 1
    assert dispatcher.metric("cytotriage_oldest_unfinished_scan_seconds") > 0
    assert "fault   Redis" in stack.command("doctor", check=False).stdout
    stack.redis.start()
    stack.add("tiler")
    stack.add("aggregator")
    assert stack.wait_for_results(1)[0]["call"] == "positive"
    stack.wait_ready()
    assert dispatcher.metric("cytotriage_oldest_unfinished_scan_seconds") == 0


def test_a_worker_that_stops_consuming_fails_liveness_and_is_replaced(stack, small_positive):
    (flag := stack.folder / "deaf").touch()
    waits = shorter_waits({"pipeline.broker._IGNORED_FOR_S": 6, "runtime.service._STUCK_BEFORE_EXIT_S": 5})
    tiler = stack.add("tiler", DEAF_IF_EXISTS=str(flag), **waits).wait_ready()
    flag.unlink()
    for service in "dispatcher", "inference", "aggregator":
        stack.add(service)
    shutil.copyfile(small_positive[0], stack.incoming / "a.ndpi")
    stack.add_uploader("--quiet-s=0.2", "--poll-s=0.2")
    wait_until(lambda: "while this worker was idle" in tiler.get("/healthz")[1], 90, "liveness to fail")
    assert [service.get("/healthz")[0] for service in stack.services.values()] == [503, 200, 200, 200, 200]
    assert stack.wait_for_results(1)[0]["call"] == "positive"
    assert tiler.get("/healthz")[0] == 200


def test_a_worker_that_is_told_to_stop_hands_back_a_task_that_drags(stack, small_positive):
    stack.add("dispatcher")
    shutil.copyfile(small_positive[0], stack.incoming / "a.ndpi")
    stack.add_uploader("--quiet-s=0.2", "--poll-s=0.2")
    wait_until(stack.scans, 60, "the scan")
    emulator = psutil.Process(stack.emulator.process.pid)
    emulator.suspend()
    try:
        tiler = stack.add("tiler", **shorter_waits({"pipeline.worker._FINISHING_S": 1}))
        wait_until(lambda: tiler.events("task started"), 60, "the task")
        assert tiler.stop() == 0
    finally:
        emulator.resume()
    assert [event["message"] for event in tiler.events()][-2:] == ["tasks handed back", "stopped"]
    assert stack.services["dispatcher"].metric("cytotriage_tasks", queue="tiler", state="queued") == 1


def test_doctor_says_what_to_fix(cloud, emulator, postgres_url, redis_server):
    settings = emulator.env | {
        "CYTOTRIAGE_DATABASE_URL": postgres_url,
        "CYTOTRIAGE_REDIS_URL": redis_server.url,
        "CYTOTRIAGE_BUCKET": cloud.work_bucket,
        "CYTOTRIAGE_SUBSCRIPTION": cloud.subscription,
    }
    done = run_command("doctor", settings=settings, check=False)
    faults = [line for line in done.stdout.splitlines() if line.startswith("fault")]
    assert done.returncode == 1
    for fault, fix in zip(
        faults, ["cytotriage migrate", "CYTOTRIAGE_WORK_BUCKET", "notifications create"], strict=True
    ):
        assert fix in fault


def test_doctor_on_a_scanners_pc_wants_the_right_to_create_and_no_other(cloud, emulator):
    least, most = (
        run_command("doctor", "--bucket", cloud.bucket, settings=env).stdout
        for env in (emulator.create_only_env, emulator.env)
    )
    assert ("warning" in least, "can also delete, get, list" in most) == (False, True)
    emulator.set_faults(Fault("unavailable"))
    assert "503" in run_command("doctor", "--bucket", cloud.bucket, settings=emulator.env, check=False).stdout


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"REDIS_URL": ""}, "Set CYTOTRIAGE_REDIS_URL"),
        ({"REDIS_URL": "secret@127.0.0.1"}, "must look like redis://"),
        ({"DATABASE_URL": "postgresql://me:a@secret@127.0.0.1/a"}, "%40"),
        ({"DATABASE_URL": "mysql://me:secret@127.0.0.1/a"}, "must look like postgresql://"),
    ],
)
def test_a_wrong_setting_is_named_and_its_password_is_not(settings, cause):
    usable = {"REDIS_URL": "redis://127.0.0.1", "DATABASE_URL": "postgresql://127.0.0.1/a"}
    settings = {f"CYTOTRIAGE_{name}": value for name, value in (usable | settings).items()}
    done = run_command("run", "aggregator", f"--port={free_port()}", settings=settings, check=False)
    assert (done.returncode, cause in done.stderr, "secret" in done.stderr) == (2, True, False)
