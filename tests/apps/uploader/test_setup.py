"""Settings and journals that cannot be used."""

import sqlite3
import stat
import time
from contextlib import closing
from functools import partial

import pytest

from cytotriage.apps.uploader.watchdog import Throttle, Watchdog
from cytotriage.cli.doctor.buckets import slide_bucket
from cytotriage.cli.doctor.machine import watched_folder
from cytotriage.common.errors import RefusedError
from cytotriage.runtime.settings import Connections


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"scanner": "Room 4"}, "--scanner"),
        ({"quiet_s": -1}, "--quiet-s"),
        ({"poll_s": 0}, "--poll-s"),
        ({"patience_s": float("nan")}, "--patience-s"),
        ({"heartbeat_s": float("inf")}, "--heartbeat-s"),
        ({"max_mbit_per_s": 0}, "--max-mbit-per-s"),
        ({"cap_hours": "7-18"}, "needs --max-mbit-per-s"),
        *(({"max_mbit_per_s": 9, "cap_hours": hours}, "--cap-hours") for hours in ("7", "7-7", "7-25", "7:30-18")),
        ({"accession_pattern": "("}, "--accession-pattern"),
        ({"barcode_pattern": "["}, "--barcode-pattern"),
        ({"mpp": 46}, "--mpp"),
        ({"specimen": "urine"}, "--specimen"),
    ],
)
def test_a_bad_setting_is_refused_by_name(lab, changes, named):
    with pytest.raises(RefusedError, match=named) as caught:
        lab.settings(**changes)
    assert caught.value.reason == "bad_input"


@pytest.mark.parametrize(
    ("hours", "capped"), [("7-18", range(7, 18)), ("22:00 - 02:00", [0, 1, 22, 23]), (None, range(24))]
)
def test_the_cap_holds_in_its_hours(lab, monkeypatch, hours, capped):
    settings, watchdog, waited = lab.settings(max_mbit_per_s=1, cap_hours=hours), Watchdog(), []
    throttle = Throttle(1, watchdog, settings.capped_hours)
    monkeypatch.setattr(watchdog, "wait", lambda _: waited.append(time.localtime().tm_hour))
    for hour in range(24):
        monkeypatch.setattr(time, "localtime", partial(time.gmtime, hour * 3600))
        throttle.admit(1000)
    assert waited == [*capped]


def test_paths_of_the_wrong_kind_or_place_are_refused(lab):
    for changes in {"folder": lab.scan()}, {"journal": lab.root}, {"journal": lab.folder / "a/journal"}:
        with pytest.raises(RefusedError):
            lab.settings(**changes)


def test_a_journal_is_private_and_serves_one_uploader_at_a_time(lab):
    with lab.uploader(), pytest.raises(RefusedError, match="in use"):
        lab.poll()
    assert lab.poll() == []
    assert [stat.S_IMODE(path.stat().st_mode) for path in (lab.journal.parent, lab.journal)] == [0o700, 0o600]


@pytest.mark.parametrize(
    ("script", "message"),
    [("PRAGMA user_version = 2", "Upgrade"), ("CREATE TABLE a (b)", "another program"), ("", "damaged")],
)
def test_a_file_that_is_not_our_journal_is_refused_and_left_alone(lab, script, message):
    lab.journal.parent.mkdir()
    with closing(sqlite3.connect(lab.journal)) as database:
        database.executescript(script)
    if not script:
        lab.journal.write_text("something else altogether")
    before = lab.journal.read_bytes()
    for _ in range(2):  # the lock is let go
        with pytest.raises(RefusedError, match=message):
            lab.poll()
    assert lab.journal.read_bytes() == before


def test_doctor_misses_the_right_to_delete_heartbeats(cloud, emulator, monkeypatch):
    def grades():
        return [each.grade for each in slide_bucket(Connections(bucket=cloud.bucket))]

    assert grades() == ["ok"]
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", emulator.create_only_url)
    assert grades() == ["fault", "warning"]


def test_doctor_does_not_take_an_empty_mount_point_for_the_scanners_folder(lab):
    (lab.folder / "notes.txt").write_text("not a slide")
    assert [each.grade for folder in (lab.folder, lab.root / "no") for each in watched_folder(folder)] == [
        "warning",
        "fault",
    ]
    lab.scan("day 1/a.ndpi")
    assert next(watched_folder(lab.folder)).text.endswith("has 1 slide.")
