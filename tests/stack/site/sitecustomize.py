"""Loaded by every Python process that the tests start, so that the product itself needs no test mode."""

import json
import os
import resource
import signal
import sys


def allow_only_loopback(event, arguments):
    address = arguments[1] if event == "socket.connect" else arguments if event == "socket.getaddrinfo" else None
    if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1", "localhost", None):
        raise OSError(f"the tests allow only loopback, not {address[0]}")


def crash_on_slides_of(width_px, method):
    """As a decoder would on a file that hits a bug in it."""
    from cytotriage.slides.decoding.segmented_slide import SegmentedSlide

    read = getattr(SegmentedSlide, method)

    def read_or_crash(slide, *arguments):
        if slide.info.width_px == width_px:
            os.kill(os.getpid(), signal.SIGSEGV)
        return read(slide, *arguments)

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    setattr(SegmentedSlide, method, read_or_crash)


def never_ask_redis_for_messages():
    """As Celery has been seen to do after it reconnects: it stays connected and reports nothing."""
    from kombu.transport.redis import Channel

    Channel._brpop_start = lambda *_, **__: None


def shorten_wait(constant, seconds):
    """Sets a module's constant once the module is loaded, since importing it here would slow every process."""
    from wrapt import register_post_import_hook

    module_name, _, name = constant.rpartition(".")

    def shorten(module):
        assert seconds < getattr(module, name)
        setattr(module, name, seconds)

    register_post_import_hook(shorten, f"cytotriage.{module_name}")


for wait in json.loads(os.environ.get("SHORTER_WAITS", "{}")).items():
    shorten_wait(*wait)
if os.access(os.environ.get("DEAF_IF_EXISTS", ""), os.F_OK):
    never_ask_redis_for_messages()
sys.addaudithook(allow_only_loopback)
if width := os.environ.get("CRASH_ON_WIDTH_PX"):
    crash_on_slides_of(int(width), os.environ.get("CRASH_IN", "check"))
