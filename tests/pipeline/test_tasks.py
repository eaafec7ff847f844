import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import delete, update

from cytotriage.apps.dispatcher import reconciler
from cytotriage.apps.tiler import Tiler
from cytotriage.cases.db.case_tables import Queue, Stage, Task, TaskState
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.detection.models.bundle import load_bundle
from cytotriage.pipeline import tasks
from cytotriage.pipeline import worker as worker_module
from cytotriage.pipeline.models import publish_models
from cytotriage.pipeline.tasks import CANDIDATES, MAX_FAILURES, WORKER_LOST
from cytotriage.runtime.storage.manifest import MANIFESTS, slide_object
from tests.detection.bundles import shipped_with
from tests.emulator import Fault
from tests.pipeline.conftest import cluster_only, embedded_only
from tests.pipeline.rig import assert_same_as_analyze
from tests.stack.servers import wait_until


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(reconciler, "RENEW_EVERY_S", 0)


def failing(error):
    def stage(job):
        raise error

    return stage


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_lost_late_and_doubled_work_gives_one_right_result(rig, small_positive, a_task_a_band, seed):
    rng, scan_id = random.Random(seed), rig.upload(small_positive[0])
    held, lost = [], 0
    while rig.tasks():
        if job := rig.claim(rng.choice([*Queue])):
            held.append((job, rig.stages[job.queue](job)))
            if job.failures < 2 and rng.random() < 0.5:
                rig.commit(job, WORKER_LOST)  # but it lives, and commits later
                lost += 1
        if held:
            rig.commit(*rng.choice(held))
        rig.reconciler.delete_spent_candidates()
    for job, outcome in held:
        rig.commit(job, outcome)
    assert lost
    assert (rig.tasks(), rig.scan(scan_id)["earlier_calls"], rig.work.names(CANDIDATES)) == ([], [], [])
    assert_same_as_analyze(rig.scan(scan_id), small_positive[0])


def test_workers_at_once_run_each_task_once(rig, small_positive, a_task_a_band):
    for index in range(4):
        rig.upload(small_positive[0], file=str(index))

    def work(_):
        worker, count = rig.worker(), 0
        while rig.tasks():
            count += worker.run_one()
        return count

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(4))) == rig.woken.total()
    for scan in rig.scans().values():
        assert_same_as_analyze(scan, small_positive[0])


def test_a_lapsed_lease_requeues_and_a_renewed_one_does_not(rig, tiny):
    rig.upload(tiny)
    job = rig.claim(Queue.TILER)
    rig.make_due(TaskState.RUNNING)
    with rig.database.writing() as session:
        tasks.renew(session, [job.claim])
    rig.reconciler.requeue_lost_tasks()
    assert rig.claim(Queue.TILER) is None
    rig.make_due(TaskState.RUNNING)
    rig.reconciler.requeue_lost_tasks()
    again = rig.claim(Queue.TILER)
    assert (again.task_id, again.attempt, again.failures) == (job.task_id, 2, 1)


def test_a_lease_from_a_clock_that_ran_fast_lapses(rig, tiny):
    rig.upload(tiny)
    job = rig.claim(Queue.TILER)
    with rig.database.writing() as session:
        session.execute(update(Task).values(due_at=Task.due_at + 7200))
    rig.reconciler.requeue_lost_tasks()
    assert rig.claim(Queue.TILER).task_id == job.task_id


def test_a_slide_that_keeps_failing_ends_with_its_reason_and_can_be_retried(rig, tiny, caplog):
    scan_id, inference = rig.upload(tiny), rig.stages[Queue.INFERENCE]
    rig.stages[Queue.INFERENCE] = failing(KeyError("a patient's name"))
    assert rig.drain() == 2 + MAX_FAILURES
    scan = rig.scan(scan_id)
    assert (scan["state"], scan["error"]["reason"], "call" in scan) == ("failed", "internal_error", False)
    assert "score step was tried 5 times. It raised KeyError;" in scan["error"]["message"]
    rig.stages[Queue.INFERENCE] = inference
    rig.retry(scan_id)
    rig.drain()
    assert "error" not in rig.scan(scan_id)
    assert_same_as_analyze(rig.scan(scan_id), tiny)


@embedded_only
def test_candidates_that_have_changed_are_never_scored(rig, tiny, monkeypatch):
    scan_id, read = rig.upload(tiny), rig.work.read

    def with_a_flipped_bit(name):
        content = bytearray(read(name))
        content[len(content) // 2] ^= name.startswith(CANDIDATES)
        return bytes(content)

    monkeypatch.setattr(rig.work, "read", with_a_flipped_bit)
    rig.drain()
    scan = rig.scan(scan_id)
    assert (scan["state"], scan["error"]["reason"], "call" in scan) == ("failed", "object_changed", False)


def test_an_outage_backs_off_and_is_borne_far_longer_than_a_crash(rig, tiny, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_ATTEMPTS", 3 * MAX_FAILURES)
    scan_id = rig.upload(tiny)
    rig.stages[Queue.TILER] = failing(TransientError("The bucket failed."))
    worker = rig.worker()
    assert (worker.run_one(), worker.run_one()) == (True, False)
    assert rig.drain() == 3 * MAX_FAILURES - 1
    assert (rig.scan(scan_id)["state"], rig.scan(scan_id)["error"]["reason"]) == ("failed", "unavailable")


def test_a_refusal_is_not_tried_again_until_its_cause_is_mended(rig, tiny):
    scan_id = rig.upload(tiny, options={"mpp": 5})
    assert rig.drain() == 1
    assert (rig.scan(scan_id)["state"], rig.scan(scan_id)["error"]["reason"]) == ("refused", "implausible_mpp")
    rig.retry(scan_id, mpp=0.46)
    rig.drain()
    assert_same_as_analyze(rig.scan(scan_id), tiny, mpp=0.46)
    rig.retry(scan_id, mpp=None)
    rig.drain()
    assert_same_as_analyze(rig.scan(scan_id), tiny)


def test_files_that_the_uploader_found_incomplete_are_never_analysed(rig, tiny):
    scan_id = rig.upload(tiny, refusal={"reason": "truncated", "message": "A file is missing."})
    once_whole = rig.upload(tiny)
    with pytest.raises(RefusedError, match="uploaded incomplete"):
        rig.retry(scan_id)
    rig.drain()
    assert rig.scan(once_whole)["state"] == "analysed"
    assert rig.scan(scan_id)["error"] == {"reason": "truncated", "message": "slide.ndpi: A file is missing."}


def test_the_oldest_slide_is_finished_first(rig, small_positive, a_task_a_band):
    first, second = (rig.upload(small_positive[0], file=name) for name in "ab")
    order = []
    while job := rig.claim(Queue.TILER):
        order.append(job.scan_id)
        rig.commit(job, rig.stages[Queue.TILER](job))
    assert order == [first] * 4 + [second] * 4


@pytest.mark.parametrize("stage", [Stage.TILE, Stage.SCORE])
def test_no_result_is_made_if_a_task_has_vanished(rig, small_positive, a_task_a_band, stage):
    scan_id = rig.upload(small_positive[0])
    rig.drain(Queue.TILER, Queue.INFERENCE)
    with rig.database.writing() as session:
        session.execute(delete(Task).where(Task.stage == stage, Task.first_band == 2))
    rig.drain()
    assert (rig.scan(scan_id)["state"], "call" in rig.scan(scan_id)) == ("failed", False)
    assert "do not cover the slide" in rig.scan(scan_id)["error"]["message"]


def test_a_new_model_leaves_a_slide_that_is_under_way_with_the_old_one(rig, small_positive, a_task_a_band, tmp_path):
    path, folder = small_positive[0], shipped_with(tmp_path / "stricter", positive_at_cells=1000)
    scan_id = rig.upload(path)
    rig.drain(Queue.TILER)
    rig.worker(Queue.INFERENCE).run_one()
    publish_models([load_bundle(folder)], rig.work, rig.database)
    rig.drain()
    assert_same_as_analyze(rig.scan(scan_id), path)
    rig.retry(scan_id)
    rig.drain()
    assert_same_as_analyze(rig.scan(scan_id), path, model=folder)
    assert (rig.scan(scan_id)["call"], rig.scan(scan_id)["earlier_calls"]) == ("unsatisfactory", ["positive"])


@embedded_only
def test_a_slide_that_is_not_yet_surveyed_gets_the_new_model(rig, tiny, tmp_path):
    scan_id, folder = rig.upload(tiny), shipped_with(tmp_path / "stricter", positive_at_cells=1000)
    publish_models([load_bundle(folder)], rig.work, rig.database)
    rig.drain()
    assert_same_as_analyze(rig.scan(scan_id), tiny, model=folder)


@embedded_only
def test_a_tiler_beside_the_model_scores_its_own_candidates(rig, small_positive, a_task_a_band):
    rig.stages[Queue.TILER] = Tiler(rig.slides, rig.work, rig.copies, rig.stages[Queue.INFERENCE].scorer)
    scan_id = rig.upload(small_positive[0])
    assert (rig.drain(), rig.work.names(CANDIDATES)) == (1 + 3 + 1, [])
    assert_same_as_analyze(rig.scan(scan_id), small_positive[0])


def test_another_release_starts_the_analysis_again(rig, tiny, monkeypatch):
    scan_id = rig.upload(tiny)
    rig.drain(Queue.TILER)
    with monkeypatch.context() as patch:
        patch.setattr(worker_module, "__version__", "99")
        assert rig.drain(Queue.INFERENCE) == 1
    assert [task.stage for task in rig.tasks()] == [Stage.SURVEY]
    rig.drain()
    assert_same_as_analyze(rig.scan(scan_id), tiny)


def test_releases_that_stay_mixed_fail_the_scan_by_name(rig, tiny, monkeypatch):
    monkeypatch.setattr(worker_module, "__version__", "99")
    monkeypatch.setattr(tasks, "MAX_RESTARTS", 3)
    scan_id = rig.upload(tiny)
    assert (rig.drain(), rig.scan(scan_id)["error"]["reason"]) == (6, "other_release")


@pytest.mark.parametrize("harm", ["slide changed", "slide missing", "manifest changed", "candidates missing"])
def test_a_harmed_object_fails_the_scan_and_gives_no_call(rig, tiny, harm):
    scan_id = rig.upload(tiny)
    name = MANIFESTS + scan_id if harm.startswith("manifest") else slide_object(scan_id, 0)
    if harm.startswith("candidates"):
        rig.drain(Queue.TILER)
        rig.work.delete(*rig.work.names(CANDIDATES))
    else:
        content = bytearray(rig.slides.read(name))
        content[len(content) // 3] ^= 1
        rig.slides.delete(name)
        if harm.endswith("changed"):
            rig.slides.create(name, bytes(content))
    rig.drain()
    scan = rig.scan(scan_id)
    assert (scan["state"], scan["error"]["reason"]) == ("failed", f"object_{harm.split()[1]}")


@cluster_only
def test_reads_are_pinned_to_the_generation_that_was_surveyed(rig, simulated):
    path, _ = simulated()
    scan_id = rig.upload(path)
    rig.worker().run_one()
    rig.slides.bucket.blob(slide_object(scan_id, 0)).upload_from_filename(path)
    rig.drain()
    assert rig.scan(scan_id)["error"]["reason"] == "object_missing"


@cluster_only
@pytest.mark.parametrize(
    "fault", ["unavailable", "reply_dropped", "download_cut", "download_flipped", "upload_corrupted"]
)
def test_storage_faults_change_no_result(rig, small_positive, a_task_a_band, emulator, fault):
    scan_id = rig.upload(small_positive[0])
    emulator.set_faults(Fault(fault, count=1), Fault(fault, probability=0.2), seed=3)
    rig.drain()
    assert emulator.stats().faults_fired[fault]
    assert_same_as_analyze(rig.scan(scan_id), small_positive[0])


def test_a_task_that_lost_its_worker_runs_alone(rig, tiny):
    suspect = rig.upload(tiny, file="suspect")
    rig.commit(rig.claim(Queue.TILER), WORKER_LOST)
    rig.upload(tiny, file="innocent")
    tiler, entered, may_end = rig.stages[Queue.TILER], [], threading.Event()

    def slow(job):
        entered.append(job.scan_id)
        may_end.wait()
        return tiler(job)

    rig.stages[Queue.TILER] = slow
    worker = rig.worker()
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(worker.run_one) for _ in range(2)]
        wait_until(lambda: entered, 10, "a task to start")
        may_end.wait(0.3)
        seen = list(entered), [task.state for task in rig.tasks()]
        may_end.set()
    assert seen == ([suspect], ["running", "queued"])
    assert all(run.result() for run in runs)


def test_a_stopping_worker_hands_its_task_back_at_no_cost(rig, tiny, monkeypatch):
    monkeypatch.setattr(worker_module, "_FINISHING_S", 0.1)
    rig.upload(tiny)
    tiler, entered, may_end = rig.stages[Queue.TILER], threading.Event(), threading.Event()
    rig.stages[Queue.TILER] = lambda job: (entered.set(), may_end.wait(), tiler(job))[-1]
    worker = rig.worker()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(worker.run_one)
        entered.wait(10)
        assert worker.stuck() is None
        monkeypatch.setattr(worker_module, "TIME_LIMIT_S", 0)
        hung = worker.stuck()
        worker.stop()
        may_end.set()
    assert "has run for over" in hung
    assert not worker.run_one()
    assert [(task.stage, task.state, task.failures) for task in rig.tasks()] == [("survey", "queued", 0)]
