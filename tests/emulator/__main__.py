"""Runs the emulator until its parent ends. Its first line of output is JSON that gives the ports."""

import argparse
import json
import os
import signal
import time
from pathlib import Path

from tests.emulator.broker import Broker
from tests.emulator.control import CONTROL_PATH, answer_control
from tests.emulator.faults import FaultPlan
from tests.emulator.notifications import Notifier
from tests.emulator.pubsub_api import serve_pubsub
from tests.emulator.routes import ALL_PERMISSIONS, CREATE_ONLY_PERMISSIONS
from tests.emulator.s3_proxy import S3Proxy
from tests.emulator.stats import Recorder
from tests.emulator.storage_api import StorageApi
from tests.emulator.web import LOOPBACK, Reply, Request, WebServer

PARENT_POLL_S = 0.25


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.emulator", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="where objects' bytes are kept")
    for option in "--storage-port", "--create-only-port", "--pubsub-port":
        parser.add_argument(option, type=int, default=0, help="default: a free one")
    parser.add_argument("--s3-port", type=int, help="stand before the S3 server on this port, instead")
    arguments = parser.parse_args()
    parent_pid = os.getppid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own exit would wait for open streams
    arguments.folder.mkdir(parents=True, exist_ok=True)

    recorder = Recorder()
    faults = FaultPlan(recorder.fault_fired)
    broker = Broker(recorder)
    storage = StorageApi(arguments.folder, Notifier(broker, faults), faults, recorder)
    s3 = arguments.s3_port and S3Proxy(arguments.s3_port, faults, recorder)

    def answer(request: Request) -> Reply:
        if request.path.startswith(CONTROL_PATH):
            return answer_control(request, faults, recorder, s3 or broker)
        return (s3 or storage).answer(request)

    _pubsub_server, pubsub_port = serve_pubsub(broker, LOOPBACK, arguments.pubsub_port)  # stops if collected
    ports = {
        "storage": WebServer(arguments.storage_port, ALL_PERMISSIONS, answer).server_port,
        "create_only": WebServer(arguments.create_only_port, CREATE_ONLY_PERMISSIONS, storage.answer).server_port,
        "pubsub": pubsub_port,
    }
    try:
        print(json.dumps(ports), flush=True)  # fails if the parent ended before its id was read
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_S)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
