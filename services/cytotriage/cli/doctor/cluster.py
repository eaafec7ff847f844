"""Checks a cluster's database, Redis and upload events."""

from google.api_core.exceptions import Forbidden, GoogleAPIError

from cytotriage.apps.dispatcher.events import subscriber_for
from cytotriage.cases.db.database import Database
from cytotriage.cli.doctor import Diagnoses, Diagnosis
from cytotriage.cli.doctor.progress import progress
from cytotriage.common.errors import require
from cytotriage.pipeline.broker import Broker
from cytotriage.runtime.settings import Connections
from cytotriage.runtime.storage.bucket_store import RETRY_AND_TIMEOUT, BucketStore
from cytotriage.runtime.storage.manifest import INBOX
from cytotriage.runtime.storage.opening import is_cloud_storage


def database(connections: Connections) -> Diagnoses:
    connections.require("database_url")
    opened = Database(connections.database_url)
    yield from progress(opened, lambda queue: f"Check `cytotriage run {queue}`, and the dispatcher.")


def redis(connections: Connections) -> Diagnoses:
    connections.require("redis_url")
    if (policy := Broker(connections.redis_url).eviction_policy()) == "noeviction":
        yield Diagnosis("ok", "It answers, and evicts nothing.")
    else:
        yield Diagnosis("warning", f"Its maxmemory-policy is {policy}, which can drop a queue. Set it to noeviction.")


def events(connections: Connections) -> Diagnoses:
    if not connections.subscription:
        yield Diagnosis("ok", "There is no subscription, so the dispatcher finds new scans by their notices.")
        return
    connections.require("bucket")
    require(is_cloud_storage(connections.bucket), "Only Cloud Storage sends events. Unset CYTOTRIAGE_SUBSCRIPTION.")
    try:
        with subscriber_for(connections.subscription) as client:
            subscription = client.get_subscription(subscription=connections.subscription, retry=None, timeout=10)
    except Forbidden:
        yield Diagnosis("warning", "This identity may not inspect the subscription. Run this with roles/pubsub.viewer.")
        return
    except GoogleAPIError as error:
        yield Diagnosis("fault", f"The subscription cannot be read ({error}). Create it, or correct its name.")
        return
    if "ttl" in subscription.expiration_policy or "expiration_policy" not in subscription:
        yield Diagnosis("warning", "The subscription is deleted if it lies idle. Give it --expiration-period=never.")
    if "retry_policy" not in subscription:
        fix = "Give it --min-retry-delay=10s."
        yield Diagnosis("warning", f"The subscription redelivers at once during an outage. {fix}")
    yield from _notification(BucketStore(connections.bucket), subscription.topic)


def _notification(store: BucketStore, topic: str) -> Diagnoses:
    with store.translated():
        try:
            notifications = list(store.bucket.list_notifications(**RETRY_AND_TIMEOUT))
        except Forbidden:
            fix = "Run this with storage.buckets.get."
            yield Diagnosis("warning", f"This identity may not inspect notifications. {fix}")
            return
    fitting = [
        each
        for each in notifications
        if f"projects/{each.topic_project}/topics/{each.topic_name}" == topic
        and "OBJECT_FINALIZE" in (each.event_types or ["OBJECT_FINALIZE"])
        and INBOX.startswith(each.blob_name_prefix or "")
    ]
    create = (
        f"gcloud storage buckets notifications create gs://{store.bucket.name} --topic={topic} "
        f"--event-types=OBJECT_FINALIZE --object-prefix={INBOX} --payload-format=none"
    )
    if not fitting:
        yield Diagnosis("fault", f"The bucket tells the subscription's topic of no uploads. Run: {create}")
    elif any(each.payload_format != "NONE" for each in fitting):
        yield Diagnosis("warning", f"The bucket's notification carries a needless payload. Replace it: {create}")
    else:
        yield Diagnosis("ok", "The bucket announces uploads to the subscription.")
