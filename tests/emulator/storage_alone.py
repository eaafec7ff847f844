"""Runs only the emulator's Cloud Storage, and sends its notifications to the Pub/Sub at PUBSUB_EMULATOR_HOST.

compose.yaml runs it beside Google's own emulator of Pub/Sub. It makes the buckets, the topic and the subscription.
"""

import argparse
import os
import signal
import sys
from pathlib import Path

import grpc
from google import pubsub_v1
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport

from tests.emulator import Emulator
from tests.emulator.faults import FaultPlan
from tests.emulator.notifications import Notifier
from tests.emulator.routes import ALL_PERMISSIONS
from tests.emulator.stats import Recorder
from tests.emulator.storage_api import StorageApi
from tests.emulator.web import LOOPBACK, WebServer


class OtherBroker:
    def __init__(self, channel: grpc.Channel):
        self._publisher = pubsub_v1.PublisherClient(transport=PublisherGrpcTransport(channel=channel))

    def topic(self, path: str):
        return self._publisher.get_topic(topic=path)

    def publish(self, topic: str, attributes: dict[str, str]) -> None:
        self._publisher.publish(topic=topic, messages=[pubsub_v1.PubsubMessage(attributes=attributes)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.emulator.storage_alone", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="where objects' bytes are kept")
    parser.add_argument("--host", default=LOOPBACK)
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process has no default handler
    arguments.folder.mkdir(parents=True, exist_ok=True)

    both = Emulator(arguments.folder)
    both.storage_url, both.pubsub_address = f"http://{LOOPBACK}:{arguments.port}", os.environ["PUBSUB_EMULATOR_HOST"]
    channel = grpc.insecure_channel(both.pubsub_address)
    grpc.channel_ready_future(channel).result()
    recorder = Recorder()
    faults = FaultPlan(recorder.fault_fired)
    storage = StorageApi(arguments.folder, Notifier(OtherBroker(channel), faults), faults, recorder)
    WebServer(arguments.port, ALL_PERMISSIONS, storage.answer, arguments.host)
    print(both.provision("lab"), flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
