"""An upgrade from 0.4.0 with work in flight. The sample is what its cluster left in the database and in Redis.

It has a task waiting at each stage, one whose worker was killed, and a repeat. Only the slides are made here.
"""

import hashlib
import json
from contextlib import closing

import redis
from sqlalchemy import select, text

from cytotriage.cases.db.case_tables import Analysis, Priority, Task
from cytotriage.cases.db.database import Database
from cytotriage.runtime.storage.bucket_store import BucketStore
from cytotriage.runtime.storage.manifest import MANIFESTS, slide_object, to_json
from tests.pipeline.rig import assert_same_as_analyze
from tests.pipeline.test_formats import RELEASED, upgrade
from tests.stack.cluster import SERVICES, Stack
from tests.stack.processes import SHORT_LEASE, shorter_waits
from tests.stack.uploads import manifest_of


def test_an_upgrade_with_work_in_flight_loses_and_doubles_nothing(tmp_path, simulated, monkeypatch):
    sample = json.loads((RELEASED / "in-flight-0002.json").read_bytes())
    sample["rows"]["models"][0]["registered_at"] = 0  # before the new one, whatever this machine's clock says
    path, _ = simulated(diameter_mm=0.5, cells=40, ds_cells=2)
    manifest = manifest_of(path)
    with Stack(tmp_path, **shorter_waits(SHORT_LEASE | {"pipeline.tasks.MAX_DELAY_S": 1})) as stack:
        for name, value in stack.emulator.env.items():
            monkeypatch.setenv(name, value)
        store = BucketStore(stack.cloud.bucket)
        for scan in sample["rows"]["scans"]:
            store.create(slide_object(scan["id"], 0), path.read_bytes())
            store.create(MANIFESTS + scan["id"], content := to_json(manifest))
            scan |= {"slide_sha256": manifest.sha256, "manifest_sha256": hashlib.sha256(content).hexdigest()}
        stack.settings["CYTOTRIAGE_DATABASE_URL"] = url = stack.postgres.create_database()
        stack.database = stack.enter_context(closing(Database(url)))
        upgrade(stack.database, "0002", sample)
        with stack.database.writing() as session:
            session.execute(text("SELECT setval('tasks_id_seq', max(id)) FROM tasks"))
            repeats = select(Analysis.scan_id).join(Task).where(Task.priority == Priority.REPEAT)
            [repeated] = session.scalars(repeats).all()
        client = stack.enter_context(redis.Redis.from_url(stack.redis.url))
        for queue, messages in sample["messages"].items():
            client.rpush(queue, *map(json.dumps, messages))

        for service in SERVICES:
            stack.add(service)
        scans = stack.wait_for_results(5)
        assert [scan["earlier_calls"] for scan in scans] == [["positive"] * (s["scan"] == repeated) for s in scans]
        for scan in scans:
            assert_same_as_analyze(scan, path)
        assert (len(scans), client.exists(*sample["messages"])) == (5, 0)
        assert stack.services["dispatcher"].metric("cytotriage_tasks") == 0
