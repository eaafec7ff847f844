"""A thin emulator of Cloud Storage and Pub/Sub, with faults, for only the calls that cytotriage makes.

It keeps objects' bytes in files and all else in memory, so nothing survives its restart. It answers 501 to a storage
call that it lacks. It stores a subscription's dead-letter and expiry policies without acting on them.
"""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import grpc
from google import pubsub_v1
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from tests.emulator.control import Control
from tests.emulator.faults import Fault
from tests.emulator.stats import Stats
from tests.emulator.web import LOOPBACK

__all__ = ["PROJECT", "Cloud", "Control", "Emulator", "Fault", "Stats", "anonymous_storage_client"]

PROJECT = "cytotriage-test"
REPOSITORY = Path(__file__).parents[2]


@dataclass(frozen=True)
class Cloud:
    bucket: str
    work_bucket: str
    topic: str
    subscription: str


def anonymous_storage_client(url: str) -> storage.Client:
    return storage.Client(PROJECT, AnonymousCredentials(), client_options={"api_endpoint": url})


class Emulator(Control):
    """The emulator as a child process on free ports. Its objects are deleted when it stops."""

    def __init__(self, folder: Path):
        self.folder = Path(folder).resolve()
        self._arguments = []

    def __enter__(self) -> "Emulator":
        self.folder.mkdir(parents=True, exist_ok=True)
        log_path = self.folder / "emulator.log"
        with log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tests.emulator", "--folder", self.folder / "objects", *self._arguments],
                cwd=REPOSITORY,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C must leave it up while its clients stop
            )
        with self.process.stdout as output:
            announcement = output.readline()
        if not announcement:
            self.process.wait()
            raise RuntimeError(f"the emulator did not start:\n{log_path.read_text()}")
        ports = json.loads(announcement)
        self.storage_url = f"http://{LOOPBACK}:{ports['storage']}"
        self.create_only_url = f"http://{LOOPBACK}:{ports['create_only']}"
        self.pubsub_address = f"{LOOPBACK}:{ports['pubsub']}"
        return self

    def __exit__(self, *exception) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder / "objects")

    @property
    def env(self) -> dict[str, str]:
        return {
            "STORAGE_EMULATOR_HOST": self.storage_url,
            "PUBSUB_EMULATOR_HOST": self.pubsub_address,
            "NO_GCE_CHECK": "true",
            "GOOGLE_CLOUD_PROJECT": PROJECT,
        }

    @property
    def create_only_env(self) -> dict[str, str]:
        return self.env | {"STORAGE_EMULATOR_HOST": self.create_only_url}

    def storage_client(self, create_only: bool = False) -> storage.Client:
        return anonymous_storage_client(self.create_only_url if create_only else self.storage_url)

    def address(self, bucket: str) -> str:
        """What `--bucket` takes."""
        return bucket

    def names(self, bucket: str, prefix: str = "") -> list[str]:
        with closing(self.storage_client()) as client:
            return [blob.name for blob in client.list_blobs(bucket, prefix=prefix)]

    def provision(self, name: str) -> Cloud:
        cloud = Cloud(
            bucket=f"{name}-slides",
            work_bucket=f"{name}-work",
            topic=f"projects/{PROJECT}/topics/{name}-scans",
            subscription=f"projects/{PROJECT}/subscriptions/{name}-dispatcher",
        )
        with grpc.insecure_channel(self.pubsub_address) as channel:
            pubsub_v1.PublisherClient(transport=PublisherGrpcTransport(channel=channel)).create_topic(name=cloud.topic)
            pubsub_v1.SubscriberClient(transport=SubscriberGrpcTransport(channel=channel)).create_subscription(
                pubsub_v1.Subscription(
                    name=cloud.subscription,
                    topic=cloud.topic,
                    retry_policy={"minimum_backoff": timedelta(seconds=0.2), "maximum_backoff": timedelta(seconds=5)},
                    expiration_policy={},  # no time to live: it never expires
                )
            )
        client = self.storage_client()
        client.create_bucket(cloud.work_bucket)
        client.create_bucket(cloud.bucket).notification(
            topic_name=cloud.topic.rpartition("/")[2],
            event_types=["OBJECT_FINALIZE"],
            blob_name_prefix="inbox/",
            payload_format="NONE",
        ).create()
        client.close()
        return cloud
