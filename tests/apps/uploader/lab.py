"""A scanner's folder, its uploader, and a view of what has arrived."""

import hashlib
import os
import threading
import time
from contextlib import contextmanager

import google_crc32c

from cytotriage.apps.uploader.agent import Uploader
from cytotriage.apps.uploader.settings import UploadSettings
from cytotriage.runtime.storage.manifest import (
    HEARTBEATS,
    MANIFESTS,
    NOTICES,
    parse_heartbeat,
    parse_manifest,
    slide_object,
)
from tests.slides.builders import ndpi, picture

PIXELS = picture(512, 512)


class Lab:
    def __init__(self, root, store, destination):
        self.root, self.store, self.destination = root, store, destination
        self.folder, self.journal = root / "scanner", root / "state" / "journal.sqlite"
        self.folder.mkdir(parents=True)

    def settings(self, **changes):
        quick = {"folder": self.folder, "journal": self.journal, "scanner": "s360", "quiet_s": 0, "poll_s": 0.001}
        return UploadSettings(**quick | changes)

    def uploader(self, **changes):
        return Uploader(self.settings(**changes), self.destination)

    def poll(self, **changes):
        """As a newly started process would. Gives every manifest so far."""
        with self.uploader(**changes) as uploader:
            uploader.poll()
        return self.manifests()

    @contextmanager
    def running(self, **changes):
        stop = threading.Event()
        with self.uploader(**{"poll_s": 0.02} | changes) as uploader:
            thread = threading.Thread(target=uploader.run, args=[stop])
            thread.start()
            try:
                yield uploader
            finally:
                stop.set()
                thread.join()

    def scan(self, name="a.ndpi", pixels=PIXELS, **options):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return ndpi(self.folder / name, pixels, **options)

    def scans(self):
        return {
            name.removeprefix(MANIFESTS): parse_manifest(self.store.read(name)) for name in self.store.names(MANIFESTS)
        }

    def manifests(self):
        """In the order of their files' names. Each is first checked against its objects."""
        for scan_id, manifest in (scans := self.scans()).items():
            contents = self.contents(scan_id, manifest)
            assert hashlib.sha256(b"".join(contents)).hexdigest() == manifest.sha256
            for file, content in zip(manifest.files, contents, strict=True):
                blocks = [content[at : at + file.block_bytes] for at in range(0, len(content), file.block_bytes)]
                assert file.size_bytes == len(content)
                assert file.block_crc32c == b"".join(google_crc32c.value(block).to_bytes(4) for block in blocks)
        return sorted(scans.values(), key=lambda manifest: (manifest.file, manifest.scanned_at.ToNanoseconds()))

    def contents(self, scan_id, manifest):
        return [self.store.read(slide_object(scan_id, index)) for index in range(len(manifest.files))]

    def heartbeats(self):
        return [parse_heartbeat(self.store.read(name)) for name in self.store.names(HEARTBEATS) if NOTICES not in name]


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def wait_until(condition, step=lambda: None, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
        step()
    return value


@contextmanager
def keeping_mtime(path):
    before = path.stat()
    yield
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
