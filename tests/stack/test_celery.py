"""The cluster through Celery's own tools, which know only Redis's URL."""

from celery import Celery

from cytotriage.runtime.storage.bucket_store import BucketStore
from cytotriage.runtime.storage.manifest import slide_object
from tests.stack.cluster import Stack
from tests.stack.servers import wait_until
from tests.stack.uploads import put_slide


def test_its_tools_show_named_tasks_and_retries_which_outlast_redis(tmp_path, small_positive, monkeypatch):
    with Stack(tmp_path) as stack, Celery(broker=stack.redis.url, set_as_current=False) as app:
        for name, value in stack.emulator.env.items():
            monkeypatch.setenv(name, value)
        store = BucketStore(stack.cloud.bucket)
        store.delete(slide_object(scan_id := put_slide(store, small_positive[0]), 0))
        stack.add("tiler")
        inspect, events = app.control.inspect(timeout=5, limit=1), []
        wait_until(inspect.ping, 90, "the worker to answer")
        assert [*inspect.registered().values()] == [["cytotriage.survey", "cytotriage.tile"]]
        app.control.enable_events(reply=True, timeout=30, limit=1)  # as Flower does

        def receive(event):
            if event["type"] == "worker-heartbeat" and "dispatcher" not in stack.services:
                stack.add("dispatcher")  # only now, so that no event goes unheard
            events.append(event)
            receiver.should_stop = len(of_type("task-retried")) == 2

        def of_type(kind):
            return [event for event in events if event["type"] == kind]

        with app.connection() as connection:
            receiver = app.events.Receiver(connection, handlers={"*": receive})
            receiver.capture(limit=100)

        wait_until(lambda: any(inspect.scheduled().values()), 60, "the worker to hold a retry")
        stack.redis.kill()
        stack.redis.start()
        seen = len(stack.events("task started"))
        wait_until(lambda: len(stack.events("task started")) > seen, 60, "the next attempt")
        assert "CRITICAL" not in {event["severity"] for event in stack.services["tiler"].events()}
    first, second = of_type("task-received")[:2]
    assert (first["name"], first["kwargs"]) == ("cytotriage.survey", repr({"scan": scan_id, "task": 1, "attempt": 1}))
    assert (second["uuid"], second["retries"], "'attempt': 2" in second["kwargs"]) == (first["uuid"], 1, True)
    assert "object_missing" in of_type("task-retried")[0]["exception"]
