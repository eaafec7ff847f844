import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from cytotriage.apps.dispatcher import reconciler
from cytotriage.cases.db.case_tables import Queue, Scanner
from cytotriage.cases.scans import lifecycle, listing
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.pipeline.stages import TaskFailure
from cytotriage.runtime.storage import manifest
from cytotriage.runtime.storage.manifest import HEARTBEATS, MANIFESTS, NOTICES, new_id, to_json
from cytotriage.v1.upload_pb2 import Heartbeat
from tests.apps.api.lab import result_of
from tests.pipeline.rig import final_result
from tests.stack.uploads import manifest_of, put_slide, timestamp


@pytest.fixture
def scan_called(rig, tiny):
    """Uploads a new slide, and gives it that outcome without analysing it."""

    def add(call, **fields):
        scan_id = rig.upload(tiny, **{"sha256": new_id() * 2} | fields)
        if call != "pending":
            refusal = TaskFailure("truncated", "It is cut short.", is_refusal=True)
            rig.commit(
                rig.claim(Queue.TILER), refusal if call == "refused" else final_result(result_of(tiny) | {"call": call})
            )
        return scan_id

    return add


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        (["positive", "negative"], "positive"),
        (["positive", "refused"], "positive"),
        (["positive", "pending"], "positive"),
        (["unsatisfactory", "negative"], "negative"),
        (["refused", "negative"], "negative"),
        (["negative", "refused"], None),
        (["negative", "pending"], None),
    ],
)
def test_a_rescan_joins_its_case_and_hides_no_positive(rig, scan_called, calls, expected):
    scan_called("positive", accession="OTHER")
    scan_ids = [scan_called(call, accession="C1") for call in calls]
    listed = rig.scans(accession="C1")
    assert list(listed) == scan_ids
    assert [scan.get("case_call") for scan in listed.values()] == [expected] * 2


def test_the_newest_scan_is_that_scanned_last_whichever_arrives_first(rig, scan_called):
    scan_called("negative", accession="C1", scanned_at=timestamp(2000))
    earlier = scan_called("unsatisfactory", accession="C1", scanned_at=timestamp(1000))
    assert rig.scan(earlier)["case_call"] == "negative"


def test_a_conflict_is_held_and_withholds_a_negative_until_a_person_chooses(rig, scan_called):
    negative = scan_called("negative", accession="A")
    disputed = scan_called("positive", conflicting_accessions=["A", "B"])
    scan = rig.scan(disputed)
    assert (scan["held"], scan["conflicting_accessions"], scan["call"]) == (
        "accession_conflict",
        ["A", "B"],
        "positive",
    )
    assert "accession" not in scan
    assert "case_call" not in rig.scan(negative)
    assert (list(rig.scans(only_held=True)), list(rig.scans(accession="B"))) == ([disputed], [disputed])
    with rig.database.writing() as session:
        lifecycle.assign(session, "test", lifecycle.get_scan(session, disputed[:8].upper(), for_changing=True), "B")
    assert [scan["case_call"] for scan in rig.scans().values()] == ["negative", "positive"]
    assert not rig.scans(only_held=True)


def test_the_same_bytes_under_another_accession_are_held(rig, tiny):
    rig.upload(tiny, accession="A", file="a.ndpi")
    rig.drain()
    rig.upload(tiny, accession="B", file="b.ndpi")
    for scan in rig.scans().values():
        assert (scan["held"], scan["conflicting_accessions"]) == ("same_slide_in_another_case", ["A", "B"])
        assert not scan.keys() & {"accession", "case_call"}
    assert rig.scan(rig.upload(tiny, accession="C", file="c.ndpi"))["held"]


def test_a_scan_that_only_lacks_its_pixel_size_withholds_a_later_negative(rig, scan_called, tiny):
    rig.upload(tiny, accession="A", options={"mpp": 5})
    rig.drain()
    assert "case_call" not in rig.scan(scan_called("negative", accession="A"))


def test_a_manifest_that_cannot_be_read_holds_up_no_other(rig, tiny, monkeypatch):
    monkeypatch.setattr(reconciler, "_PAGE", 3)
    bad, *good = sorted(put_slide(rig.slides, tiny, file=str(index)) for index in range(5))
    read = rig.slides.read

    def read_all_but_one(name):
        if name.endswith(bad):
            raise TransientError("The bucket failed (403).")
        return read(name)

    monkeypatch.setattr(rig.slides, "read", read_all_but_one)
    with pytest.raises(TransientError):
        rig.reconciler.find_uploads()
    rig.reconciler.find_uploads()
    assert sorted(rig.scans()) == good


def test_a_file_that_is_sent_again_is_not_counted_twice(rig, tiny):
    first, second = (rig.upload(tiny, accession="A") for _ in range(2))
    assert (list(rig.scans()), len(rig.tasks())) == ([first], 1)
    assert rig.scans(states=["duplicate"])[second]["duplicate_of"] == first
    with pytest.raises(RefusedError, match=f"repeats {first[:8]}"):
        rig.retry(second)


def test_a_refused_file_that_is_sent_again_with_a_pixel_size_is_analysed(rig, tiny):
    rig.upload(tiny, options={"mpp": 5})
    rig.drain()
    second = rig.upload(tiny, options={"mpp": 0.46})
    rig.drain()
    assert rig.scan(second)["state"] == "analysed"


def test_dispatchers_at_once_record_a_scan_once(rig, tiny):
    names = [MANIFESTS + put_slide(rig.slides, tiny, accession="A", sha256=new_id() * 2) for _ in range(5)]
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: rig.intake.record(names, "event"), range(4))) == 5
    assert (len(rig.scans(accession="A")), len(rig.tasks()), rig.woken[Queue.TILER]) == (5, 5, 5)


def test_listing_finds_uploads_page_by_page(rig, dialect, tiny, monkeypatch):
    monkeypatch.setattr(reconciler, "_PAGE", 3)
    monkeypatch.setattr(listing, "_PAGE", 2)
    scan_ids = {put_slide(rig.slides, tiny, file=str(index)) for index in range(7)}
    rig.slides.create(MANIFESTS + "notes.txt", b"not ours")
    pages = 3 if dialect == "sqlite" else 4  # a bucket's page starts with the last name of the one before
    assert [rig.reconciler.find_uploads() for _ in range(pages)] == [True] * (pages - 1) + [False]
    assert set(rig.scans()) == scan_ids
    assert not rig.reconciler.find_uploads()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (b"", "not the JSON"),
        (b"\xff\xfe", "not the JSON"),
        (b"[" * 100_000, "not the JSON"),
        (b" " * (manifest.MAX_MANIFEST_BYTES + 1), "over 8 MiB"),
        ({"format_version": 2}, "format version 2; upgrade"),
        ({"scanner": "a patient's name"}, "scanner's name"),
        ({"file": "a\0b"}, "zero byte"),
        ({"accession": "lower"}, "accession is malformed"),
        ({"files": []}, "from 1 to 1,000 files"),
        ({"files": [{"name": "../x", "block_bytes": 1}]}, "outside its folder"),
        ({"files": [{"name": "x", "block_bytes": 1, "size_bytes": 9}]}, "do not match its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_manifest_shows_as_refused_once(rig, tiny, change, cause):
    content = (
        change if isinstance(change, bytes) else json.dumps(json.loads(to_json(manifest_of(tiny))) | change).encode()
    )
    rig.slides.create(name := MANIFESTS + new_id(), content)
    assert [rig.intake.record([name], "event") for _ in range(2)] == [1, 0]
    (scan,) = rig.scans().values()
    assert (scan["state"], rig.tasks()) == ("refused", [])
    assert cause in scan["error"]["message"]


def test_a_manifest_from_a_later_release_is_taken_up_after_the_upgrade(rig, tiny, monkeypatch):
    scan_id = rig.upload(tiny, format_version=2)
    monkeypatch.setattr(manifest, "FORMAT_VERSION", 2)
    rig.reconciler.find_uploads()
    rig.drain()
    assert rig.scan(scan_id)["call"] == "positive"


def test_a_new_scan_is_found_without_a_look_at_the_archive(rig, tiny, monkeypatch):
    for index in range(3):
        rig.upload(tiny, file=str(index))
    bad, good = put_slide(rig.slides, tiny, file="bad"), put_slide(rig.slides, tiny, file="good")
    for scan_id in bad, good, new_id():  # the last was erased since
        rig.slides.create(NOTICES + scan_id, b"")
    names, read, listed = rig.slides.names, rig.slides.read, []

    def read_all_but_one(name):
        if name.endswith(bad):
            raise TransientError("The bucket failed (403).")
        return read(name)

    monkeypatch.setattr(rig.slides, "names", lambda prefix, **more: listed.append(prefix) or names(prefix, **more))
    monkeypatch.setattr(rig.slides, "read", read_all_but_one)
    with pytest.raises(TransientError):
        rig.reconciler.find_new_uploads()
    assert (good in rig.scans(), names(NOTICES)) == (True, [NOTICES + bad])
    monkeypatch.setattr(rig.slides, "read", read)
    rig.reconciler.find_new_uploads()
    assert (len(rig.scans()), names(NOTICES), listed) == (5, [], [NOTICES] * 2)


def test_heartbeats_are_recorded_in_the_middle_of_a_long_pass(rig, tiny, monkeypatch):
    monkeypatch.setattr(reconciler, "_PAGE", 2)
    rig.reconciler.find_uploads()
    for index in range(3):
        rig.upload(tiny, file=str(index))
    rig.slides.create(HEARTBEATS + new_id(), to_json(Heartbeat(format_version=1, scanner="s360")))
    rig.reconciler.find_uploads()
    assert rig.slides.names(HEARTBEATS) == []


def test_heartbeats_are_recorded_and_deleted(rig):
    for content in to_json(Heartbeat(format_version=1, scanner="s360", pending_slides=3)), b"junk":
        rig.slides.create(HEARTBEATS + new_id(), content)
    rig.reconciler.find_uploads()
    with rig.database.reading() as session:
        assert session.execute(select(Scanner.name, Scanner.pending_slides)).all() == [("s360", 3)]
    assert rig.slides.names(HEARTBEATS) == []
