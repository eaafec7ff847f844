"""The folder watcher of `serve`."""

import threading
from contextlib import ExitStack

from cytotriage.apps.uploader.agent import Uploader
from cytotriage.launch.serve import Setup
from cytotriage.launch.submitting import open_destination
from cytotriage.runtime.service import Service


def start(setup: Setup, stack: ExitStack) -> Service:
    *_, destination = open_destination(setup.data, stack)
    uploader, stop = stack.enter_context(Uploader(setup.watching, destination)), threading.Event()
    thread = threading.Thread(target=uploader.run, args=[stop], daemon=True)
    thread.start()
    stack.callback(thread.join, 3)
    stack.callback(stop.set)
    return Service([])  # no watchdog: a hung share shows in the uploader's heartbeat, and a restart would not help
