"""The tasks' messages in a real Redis. The test takes them from the lists, as a worker would."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from cytotriage.cases.db.case_tables import Queue, Stage
from cytotriage.cases.scans.priorities import update_priorities
from cytotriage.pipeline import sending, tasks
from cytotriage.pipeline.broker import Broker
from cytotriage.pipeline.sending import TaskSender
from cytotriage.pipeline.tasks import WORKER_LOST, HeldBackError, TaskMessage
from tests.pipeline.conftest import cluster_only
from tests.pipeline.test_priorities import queue_a_repeat, set_urgent, upload

pytestmark = cluster_only
MAX_UNSCORED = 1000


class Messages:
    def __init__(self, rig, url):
        self.rig, self.client, self.broker = rig, redis.Redis.from_url(url), Broker(url)
        self.sender = TaskSender(rig.database, self.broker)

    def dispatch(self, sender=None, seconds=2):
        for _ in range(seconds):
            (sender or self.sender).find_lost_messages()
            while (sender or self.sender).send_unsent():
                pass

    def take(self, queue):
        if not (keys := sorted(self.client.keys(f"{queue}*"))):
            return None
        message = json.loads(self.client.rpop(keys[0]))
        _, ids, _ = json.loads(base64.b64decode(message["body"]))
        stage = Stage(message["headers"]["task"].removeprefix("cytotriage."))
        return TaskMessage(stage, ids["scan"], ids["task"], ids["attempt"])

    def run_all(self, queue):
        """Gives the scan and stage of each task that ran."""
        ran = []
        while message := self.dispatch() or self.take(queue):
            if self.rig.worker().run_named(message, MAX_UNSCORED):
                ran.append((message.scan_id, message.stage))
        return ran

    def waiting(self):
        return sum(self.broker.lengths(Queue.TILER))


@pytest.fixture
def messages(rig, redis_server):
    made = Messages(rig, redis_server.url)
    with made.client, made.broker.app:
        made.client.flushall()
        yield made


def test_urgent_cases_go_first_then_new_scans_then_repeats_and_each_slide_as_a_whole(rig, messages, tiny):
    repeat = queue_a_repeat(rig, tiny, "A")
    first, second, urgent = (upload(rig, tiny, accession) for accession in "BCD")
    messages.dispatch()
    set_urgent(rig, "D")
    update_priorities(rig.database)
    order = urgent, first, second, repeat
    assert messages.run_all(Queue.TILER) == [(scan_id, stage) for scan_id in order for stage in ("survey", "tile")]
    assert messages.run_all(Queue.INFERENCE) == [(scan_id, "score") for scan_id in order]
    assert messages.run_all(Queue.AGGREGATOR) == [(scan_id, "aggregate") for scan_id in order]
    assert [scan["state"] for scan in rig.scans().values()] == ["analysed"] * 4


def test_only_lost_messages_are_sent_again_and_once_by_two_dispatchers(rig, messages, tiny, monkeypatch):
    monkeypatch.setattr(sending, "_MESSAGES_AT_A_TIME", 2)
    scan_ids = [upload(rig, tiny, accession) for accession in "ABCDE"]
    other = TaskSender(rig.database, messages.broker)

    def waiting_after(seconds):
        for _ in range(seconds):
            messages.dispatch(seconds=1)
            messages.dispatch(other, seconds=1)
        return messages.waiting()

    assert waiting_after(4) == 5
    messages.client.flushall()
    assert waiting_after(4) == 5
    for _ in range(2):
        messages.take(Queue.TILER)  # by a worker that dies at once
        assert (waiting_after(1), waiting_after(3)) == (4, 5)
    assert [messages.take(Queue.TILER).scan_id for _ in scan_ids] == scan_ids[2:] + scan_ids[:2]


def test_a_void_message_hides_a_lost_one_only_until_it_is_taken(rig, messages, tiny):
    scan_id = rig.upload(tiny)
    messages.dispatch()
    rig.retry(scan_id)
    messages.dispatch()
    messages.client.lpop(*messages.client.keys("tiler*"))  # the newer
    assert messages.run_all(Queue.TILER) == [(scan_id, "survey"), (scan_id, "tile")]


def test_a_message_starts_one_attempt_and_a_lost_workers_task_goes_first(rig, messages, tiny):
    scan_id, _ = upload(rig, tiny, "A"), upload(rig, tiny, "B")
    messages.dispatch()
    message, worker = messages.take(Queue.TILER), rig.worker()
    job = rig.claim(Queue.TILER)
    assert worker.run_named(message, MAX_UNSCORED) is None
    rig.commit(job, WORKER_LOST)
    assert worker.run_named(message, MAX_UNSCORED) is None
    messages.dispatch()
    assert (again := messages.take(Queue.TILER)) == TaskMessage(Stage.SURVEY, scan_id, message.task_id, 2)
    assert worker.run_named(again, MAX_UNSCORED)
    assert worker.run_named(again, MAX_UNSCORED) is None


def test_tilers_wait_while_inference_lags_behind_work_of_their_priority(rig, messages, tiny):
    queue_a_repeat(rig, tiny, "A")
    rig.drain(Queue.TILER)
    upload(rig, tiny, "B")
    upload(rig, tiny, "C")
    for _ in "survey", "tile":
        messages.dispatch()
        assert rig.worker().run_named(messages.take(Queue.TILER), max_unscored=1)
    message = messages.take(Queue.TILER)
    with pytest.raises(HeldBackError), rig.database.writing() as session:
        tasks.claim_named(session, message, max_unscored=1)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(rig.worker().run_named, message, max_unscored=1)
        rig.worker(Queue.INFERENCE).run_one()
    assert waiting.result().job.attempt == 1
