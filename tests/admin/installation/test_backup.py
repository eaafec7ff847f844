import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock
from sqlalchemy import exc, text

from cytotriage.admin.backup import objects
from cytotriage.admin.backup.archive import Archive
from cytotriage.admin.installation import Installation
from cytotriage.apps.api.server import start_api
from cytotriage.apps.methylation.models import load_models
from cytotriage.apps.methylation.server import methylation_routes
from cytotriage.cases import users
from cytotriage.cases.db.database import Database
from cytotriage.cases.delivery import outbox
from cytotriage.cases.migrating import migrate_database
from cytotriage.cases.review import signing
from cytotriage.cases.staining import runs
from cytotriage.cases.status import find_case
from cytotriage.cases.users import Person
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.launch.cluster import Cluster
from cytotriage.methylation.model_files import save_model
from cytotriage.runtime.lis_settings import DeliverySettings, Hl7Settings
from cytotriage.runtime.settings import Connections, WebSettings
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.v1.cases_pb2 import SignCaseRequest
from tests.admin.installation.conftest import deliver, reports, rows, run, watch
from tests.admin.installation.test_erasure import ACCESSION, MARK, WHY, everything, holds_mark
from tests.apps.api.lab import Lab
from tests.apps.api.plates import PANEL, export, named
from tests.conftest import REPOSITORY
from tests.pipeline.conftest import cluster_only, embedded_only
from tests.pipeline.rig import Rig
from tests.slides.builders import ndpi, picture
from tests.stack.programs import find_program
from tests.stack.servers import free_port

RELEASED = REPOSITORY / "tests/pipeline/released"


@pytest.fixture
def backups(outside):
    return outside / "backups"


@pytest.fixture
def restore(rig, place, backups, outside, request, monkeypatch):
    """Into a new place of the rig's kind. Gives what it said, and a rig on the result."""
    if place[0] != "--data":
        monkeypatch.setenv("PATH", f"{find_program('postgres').parent}{os.pathsep}{os.environ['PATH']}")
    with ExitStack() as opened:

        def restore(*options, status=0):
            if place[0] == "--data":
                target = outside / f"restored-{len([*outside.iterdir()])}"
                where, stores = target / "cytotriage.db", (FolderStore(target / "store"), FolderStore(target / "work"))
            else:
                target = where = request.getfixturevalue("postgres").create_database()
                stores = rig.slides, rig.work
            said = run("restore", backups, place[0], target, *place[2:], *options, status=status)
            if status == 2:
                return said, None
            restored = Rig(opened.enter_context(closing(Database(where))), *stores, rig.copies)
            restored.target = target
            return said, restored

        yield restore


@pytest.fixture
def back_up(place, backups, restore):
    """Gives its name."""
    return lambda *options: run("backup", backups, *place[:2], *options).split()[1]


def sign(rig, case_id):
    with rig.database.writing() as session:
        request = SignCaseRequest(case_id=case_id, version=find_case(session, case_id).version, call="negative")
        person = Person("dr-lang", frozenset(["pathologist"]), False, None)
        return signing.sign(session, person, request, SignOutPolicy(reread_share=0, channels=("hl7",))).report_id


def test_every_signed_report_comes_back_whole(lab, doctor, back_up, restore, backups, place):
    _, amended, _ = everything(lab, doctor)
    doctor.sign(amended, "unsatisfactory", amendment_reason="Zoë’s second look", comment="Ödem\n“µ”")  # noqa: RUF001
    back_up()
    before = rows(lab.rig.database)
    assert "is whole, with 3 signed reports" in run("backup", backups, "--verify")

    said, restored = restore()

    assert "Signed reports: 3" in said and reports(restored.database) == reports(lab.rig.database)
    after = rows(restored.database)
    changed = {name for name in before if before[name] != after[name]}
    assert changed <= {
        "credentials",
        "announcements",
        "restores",
        "cases",
        "audit_events",
        "scans",
        "analyses",
        "tasks",
        "models",
    }
    assert after["audit_events"][: len(before["audit_events"])] == before["audit_events"]
    results = [[each for each in tables["analyses"] if each.call] for tables in (before, after)]
    assert results[0] == results[1] != []
    for name in *lab.rig.slides.names("slides/"), *lab.rig.slides.names("inbox/"):
        assert restored.slides.read(name) == lab.rig.slides.read(name)
    with pytest.raises(exc.DBAPIError, match="append only"), restored.database.writing() as session:
        session.execute(text("DELETE FROM signatures"))
    restored.drain()
    assert {scan["state"] for scan in restored.scans().values()} == {"analysed"}
    assert "overwrites nothing" in run("restore", backups, *place, status=2)
    assert rows(lab.rig.database) == before


def test_what_came_after_the_backup_is_not_lost_repeated_or_undone(lab, doctor, back_up, restore, place):
    erased, open_case, undelivered = lab.scan(ACCESSION), lab.scan("C27-OPEN"), lab.scan("C27-UNDELIVERED")
    moved = lab.rig.upload(lab.slide, accession=ACCESSION)
    lab.conclude()
    sign(lab.rig, undelivered)
    name = back_up()
    sign(lab.rig, open_case)
    lost_case = lab.scan("C27-LATE")
    doctor.AssignScan(scan_id=moved, accession="C27-LATE")
    run("erase", ACCESSION, *WHY, "--yes", *place)
    back_up()

    said, restored = restore("--at", name)

    assert "staining runs" in said and "moved is back in its first case" in said
    assert re.findall(r": (\d+)$", said, re.MULTILINE) == ["1", "1", "1", "1"]
    assert [each.accession for each in rows(restored.database)["cases"] if each.id == erased] == [f"erased {erased}"]
    assert "accession" not in restored.scan(moved)  # another patient's, so it waits to be assigned again
    restored.reconciler.find_uploads()
    (again := Lab(restored, "", lab.slide)).conclude()
    [late] = restored.scans(accession="C27-LATE")
    assert again.case_id(late) > lost_case and len(restored.scans()) == len(restored.slides.names("slides/")) == 4
    for case_id in open_case, again.case_id(late):
        sign(restored, case_id)
    fresh = sign(restored, again.scan("C27-NEW"))
    assert [outbox.claim_next(restored.database, "hl7").report_id, outbox.claim_next(restored.database, "hl7")] == [
        fresh,
        None,
    ]
    with restored.database.writing() as session:
        assert not users.identify(session, doctor.token, users.CredentialKind.TOKEN)
        assert outbox.resend(session, "test", ["hl7"], None, "hl7") == 3


def test_a_later_scan_whose_images_have_expired_does_not_come_back_as_a_name(
    lab, doctor, back_up, restore, place, later
):
    lab.scan("C27-1")
    name = back_up()
    doctor.sign_positive(lab.scan(ACCESSION, cells=1))
    deliver(lab)
    later(2)
    run("expire", "--keep-slides=1d", *place)
    back_up()
    said, restored = restore("--at", name)
    assert "to be analysed: 0" in said
    assert [holds_mark(restored.slides.read(each)) for each in restored.slides.names("inbox/")] == [False]


@cluster_only
def test_a_cluster_that_has_lost_its_buckets_gets_them_back(lab, back_up, restore, backups, place):
    def stored():
        return {
            name: store.read(name)
            for store, tops in ((lab.rig.slides, ("inbox/", "slides/")), (lab.rig.work, ("models/", "removals/")))
            for top in tops
            for name in store.names(top)
        }

    lab.scan("C27-1"), lab.scan(ACCESSION)
    assert "It has no slides" in run("backup", backups, *place[:2])
    name = run("backup", backups, *place).split()[1]
    run("erase", ACCESSION, *WHY, "--yes", *place)
    assert "0.0 MB" in run("backup", backups, *place)
    before = stored()
    assert "overwrites nothing" in run("restore", backups, "--at", name, *place, status=2) and stored() == before
    for each in before:
        lab.rig.slides.delete(each), lab.rig.work.delete(each)
    assert "now repeated: 1" in restore("--at", name)[0]
    assert stored() == before


@embedded_only
def test_serve_refuses_a_database_that_has_gone_back_and_no_other_patient_is_erased(lab, tmp_path, outside):
    case_id = lab.scan(ACCESSION)
    run("erase", ACCESSION, *WHY, "--yes", "--data", tmp_path)
    shutil.copytree(tmp_path / "work", outside / "work")
    with closing(Database(outside / "cytotriage.db")) as afresh:
        migrate_database(afresh)
        rig = Rig(afresh, FolderStore(outside / "store"), FolderStore(outside / "work"), lab.rig.copies)
        assert Lab(rig, "", lab.slide).scan("C27-1") == case_id
        assert "restore --in-place" in run("serve", "--data", outside, status=2)
        run("restore", "--in-place", "--data", outside)
        assert len(rig.scans(accession="C27-1")) == 1
        assert not Installation.in_folder(afresh, outside).forgotten_removals()


@pytest.fixture
def start_dispatcher(rig, monkeypatch):
    """On the rig's work bucket. It raises SystemExit once it is past its checks."""

    def start(database, bucket=None):
        buckets = Connections(bucket=bucket or rig.slides.bucket.name, work_bucket=rig.work.bucket.name)
        Cluster(buckets, SimpleNamespace(models=()), None, 1, None, None)._dispatcher(ExitStack(), database, None)

    monkeypatch.setattr("cytotriage.launch.cluster.publish_models", lambda *_: sys.exit("went on"))
    return start


@cluster_only
def test_a_second_cluster_cannot_use_the_work_bucket(rig, place, postgres, start_dispatcher):
    with closing(Database(url := postgres.create_database())) as second:
        migrate_database(second)
        with pytest.raises(SystemExit, match="went on"):
            start_dispatcher(rig.database)
        for bucket in None, "other-slides":
            with pytest.raises(RefusedError, match="Another cluster uses this work bucket"):
                start_dispatcher(second, bucket)
    for command in ["expire"], ["restore", "--in-place"]:
        assert "Another cluster" in run(*command, place[0], url, "--bucket=other-slides", place[3], status=2)
    with pytest.raises(SystemExit, match="went on"):
        start_dispatcher(rig.database)


@cluster_only
def test_only_a_live_restore_gets_the_originals_buckets(lab, place, back_up, restore, start_dispatcher):
    lab.scan(ACCESSION)
    back_up()
    _, practice = restore()
    with pytest.raises(SystemExit, match="went on"):
        start_dispatcher(lab.rig.database)
    with pytest.raises(RefusedError, match="Another cluster"):
        start_dispatcher(practice.database)
    assert "To practise, give new buckets" in restore(status=2)[0]
    with pytest.raises(SystemExit, match="went on"):
        start_dispatcher(restore("--live")[1].database)
    lab.rig.work.delete("owner.json")
    assert "deletes no slide" in run("erase", ACCESSION, *WHY, "--yes", place[0], practice.target, *place[2:], status=2)


@pytest.mark.parametrize("option", ["hl7_orders", "hl7_results"])
def test_a_practice_copy_takes_no_order_and_sends_no_report(rig, place, back_up, restore, outside, option):
    def start(copy, **hl7):
        web = WebSettings(port=free_port(), announcing=DeliverySettings(hl7=Hl7Settings(**hl7)))
        with ExitStack() as stack:
            start_api(stack, web, copy.database, copy.slides, copy.copies, None)

    back_up()
    (said, practice), link = restore(), {option: str(outside)}
    assert "It is a practice copy" in said
    start(practice)
    with pytest.raises(RefusedError, match="practice copy"):
        start(practice, **link)
    assert "may now take orders" in run("restore", "--live", place[0], practice.target)
    start(practice, **link)
    start(restore("--live")[1], **link)


@cluster_only
def test_no_service_starts_on_a_database_whose_restore_was_cut_short(back_up, backups, place, postgres, monkeypatch):
    def fail(*_):
        raise TransientError("The bucket failed (503).")

    back_up()
    target = postgres.create_database()
    monkeypatch.setattr("cytotriage.admin.backup.restoring.repeat_forgotten", fail)
    assert "503" in run("restore", backups, "--live", place[0], target, *place[2:], status=1)
    with closing(Database(target)) as database, pytest.raises(TransientError, match=r"restore .* has not finished"):
        database.require_current()


def test_a_backup_has_the_methylation_models_in_use_and_the_earlier_ones(rig, back_up, restore, outside):
    for name in "first", "second":
        save_model(PANEL.model_copy(update={"cutoff": len(name) / 10}), outside / name)
        methylation_routes(WebSettings(), rig.database, [outside / name])
    back_up()
    folder = Path(re.search("methylation models are in (.*), for", restore()[0])[1])
    assert load_models([folder]) == load_models([outside / "second"])
    assert load_models([folder / "earlier"]) == load_models([outside / "first"])


@cluster_only
def test_a_backup_of_the_database_alone_drops_no_slide_but_an_erased_one(lab, restore, backups, place):
    def backed_up():
        return {path.relative_to(backups) for path in backups.glob("[sw][to][or]*/**/*") if path.is_file()}

    kept, erased = (
        lab.rig.upload(lab.slide, accession=x, sha256=n * 64) for x, n in (("C27-1", "a"), (ACCESSION, "b"))
    )
    run("backup", backups, *place)
    before = backed_up()
    run("erase", ACCESSION, *WHY, "--yes", *place)
    run("backup", backups, "--keep=1", *place[:2])
    assert backed_up() == {path for path in before if erased not in path.parts}
    lab.rig.slides.delete(f"slides/{kept}/0")
    assert restore()[1].slides.read(f"slides/{kept}/0") == lab.slide.read_bytes()


def test_an_accession_that_was_only_on_a_runs_list_is_erased_again(lab, back_up, restore, place):
    listed = [f"{MARK}-0", "C27-8", ACCESSION, "C27-9"]
    with lab.rig.database.writing() as session:
        runs.save_runs(session, "test", {"RUN-1": runs.RunList("LOT-1", dict.fromkeys(listed, False))})
    names = [back_up()]
    for accession in listed[::2]:
        run("erase", accession, *WHY, "--yes", *place)
        names.append(back_up())
    for name in names[:2]:
        after = rows(restore("--at", name)[1].database)
        assert not holds_mark(repr(after).encode())
        assert [each.accession for each in after["listed_slides"]] == ["C27-8", "C27-9"]


@cluster_only
def test_the_dispatcher_waits_while_the_database_has_forgotten_an_erasure(rig, place, start_dispatcher):
    rig.work.create("removals/" + json.loads(removal := (RELEASED / "removal-1.json").read_bytes())["id"], removal)
    with pytest.raises(TransientError, match="restore --in-place"):
        start_dispatcher(rig.database)
    run("restore", "--in-place", *place)
    with pytest.raises(SystemExit, match="went on"):
        start_dispatcher(rig.database)


@cluster_only
def test_a_bucket_that_would_fill_the_disk_is_not_copied(rig, tiny, restore, backups, place, monkeypatch):
    rig.upload(tiny)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=tiny.stat().st_size - 1))
    assert "Make room" in run("backup", backups, *place, status=2)
    assert not (backups / "store").exists()
    assert "It has no slides" in run("backup", backups, *place, "--bucket", "")


def test_a_sample_that_had_no_case_is_erased_again_from_its_plate(lab, doctor, back_up, restore, place):
    doctor.UploadPlate(model="Test panel", file=named(export({"C27-1": "positive", ACCESSION: "positive"})))
    name = back_up()
    run("erase", ACCESSION, *WHY, "--yes", *place)
    back_up()
    after = rows(restore("--at", name)[1].database)
    assert not holds_mark(repr(after).encode())
    assert after["plates"] == rows(lab.rig.database)["plates"]
    assert [(each.accession, each.plate_id) for each in after["plate_positives"]] == [("C27-1", 1)]


@cluster_only
def test_the_password_stays_off_the_command_line_and_the_options_reach_the_tool(place, restore, backups, monkeypatch):
    calls, real = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda command, **given: calls.append((command, given)) or real(command, **given)
    )
    run("backup", backups, place[0], place[1].replace("@", ":s%40cret@") + "?options=-c%20work_mem%3D8MB")
    [(command, given)] = calls
    assert "cret" not in " ".join(command) and given["env"]["PGPASSWORD"] == "s@cret"


@cluster_only
def test_a_database_that_was_put_back_by_other_means_is_made_safe_in_place(lab, place, postgres):
    lab.scan(ACCESSION)
    lab.rig.database.close()
    with closing(Database(postgres.url)) as server, server.engine.connect() as connection:
        copy = "CREATE DATABASE earlier_{0} TEMPLATE {0}".format(lab.rig.database.engine.url.database)  # noqa: UP032
        connection.execution_options(isolation_level="AUTOCOMMIT").execute(text(copy))
    run("erase", ACCESSION, *WHY, "--yes", *place)
    url = place[1].replace("/test_", "/earlier_test_")
    for count in 1, 0:
        assert f"now repeated: {count}" in run("restore", "--in-place", place[0], url, *place[2:])
    with closing(Database(url)) as database:
        assert not holds_mark(repr(rows(database)).encode())


@embedded_only
def test_a_backup_is_of_one_moment_and_copies_each_slide_once(lab, doctor, back_up, restore, backups, monkeypatch):
    first, second = lab.scan("C27-1"), lab.scan("C27-2")
    kept, copied, real = sign(lab.rig, first), [], objects.write

    def copy_while_people_work(chunks, target):
        if "slides" in target.parts and not copied.append(target) and len(copied) == 1:
            sign(lab.rig, second)
            lab.scan("C27-3")
        return real(chunks, target)

    monkeypatch.setattr(objects, "write", copy_while_people_work)
    back_up()
    assert (reports(restore()[1].database).keys(), len(copied)) == ({kept}, 2)
    back_up()
    assert len(reports(restore()[1].database)) == 2 and len(copied) == len({*copied}) == 3


@embedded_only
def test_the_watched_folder_and_the_old_data_folder_give_what_no_backup_has(lab, back_up, restore, tmp_path, outside):
    (scanner := outside / "scanner").mkdir()
    for size, name in enumerate(["C27-1", ACCESSION], 1):
        ndpi(scanner / f"{name}.ndpi", picture(256 * size, 256 * size))
    watch(tmp_path, lab.rig.intake, scanner)
    back_up()
    ndpi(scanner / "C27-2.ndpi", picture(768, 768))
    lab.scan("C27-3")
    run("erase", ACCESSION, *WHY, "--yes", "--data", tmp_path)
    _, restored = restore("--salvage", tmp_path)
    restored.reconciler.find_uploads()
    assert watch(restored.target, restored.intake, scanner) == 1
    assert sorted(scan["accession"] for scan in restored.scans().values()) == ["C27-1", "C27-2", "C27-3"]
    assert not any(holds_mark(path.read_bytes()) for path in restored.target.rglob("*") if path.is_file())


@embedded_only
def test_old_backups_take_erased_cases_with_them_but_no_slide_that_was_lost(lab, back_up, backups, place, tmp_path):
    lab.scan(ACCESSION)
    lost = tmp_path / "store/slides" / lab.rig.upload(lab.slide, accession="C27-2") / "0"
    back_up()
    run("erase", ACCESSION, *WHY, "--yes", *place)
    back_up()
    lost.unlink()
    (backups / "snapshots/20270101T000000.000Z").mkdir()
    assert f"{lost} is missing. Copy it back" in run("backup", backups, "--keep=1", *place, status=1)
    assert len([*(backups / "snapshots").iterdir()]) == 1
    assert [path.read_bytes() for path in backups.glob("store/slides/*/0")] == [lab.slide.read_bytes()]
    assert not any(holds_mark(path.read_bytes()) for path in backups.rglob("*") if path.is_file())


@embedded_only
def test_damage_is_found_and_costs_only_what_is_damaged(lab, doctor, back_up, restore, backups, outside):
    def flip(path):
        content = bytearray(path.read_bytes())
        content[0] ^= 1
        path.write_bytes(content)
        return str(path)

    sign(lab.rig, lab.scan("C27-1"))
    names = [back_up() for _ in range(3)]
    slide = flip(next(backups.glob("store/slides/*/0")))
    database = flip(backups / "snapshots" / names[1] / "cytotriage.db")
    index = flip(backups / "snapshots" / names[2] / "backup.json")
    assert {*re.findall(r"(\S+) is missing or", run("backup", backups, "--verify", status=1))} == {
        slide,
        database,
        index,
    }
    for options, cause in ([], index), (["--at", names[1]], database):
        assert cause in run("restore", backups, *options, "--data", outside / "none", status=2)
    assert not (outside / "none").exists()
    said, restored = restore("--at", names[0], status=1)
    assert slide in said and reports(restored.database) == reports(lab.rig.database)
    shutil.rmtree(Path(database).parent), shutil.rmtree(Path(index).parent), Path(slide).unlink()
    back_up()
    run("backup", backups, "--verify")


@embedded_only
def test_a_wrong_place_is_refused(rig, back_up, backups, place, tmp_path, outside):
    back_up()
    (other := outside / "other").mkdir()
    shutil.copy(next(backups.glob("snapshots/*/cytotriage.db")), other)
    for arguments, words in (
        (["backup", tmp_path / "in", *place], "lies in the data folder"),
        (["backup", other, *place], "holds other files"),
        (["backup", backups, "--data", other], "another set-up's"),
        (["backup", other, "--verify"], "no backup in"),
        (["restore", backups, "--data", outside / "new", "--salvage", other], "is not the data folder"),
        (["restore", *place], "either FOLDER or --in-place"),
    ):
        assert words in run(*arguments, status=2)
    with FileLock(backups / "backup.lock"), FileLock(tmp_path / "serve.lock"):
        assert "Another backup" in run("backup", backups, *place, status=2)
        assert "Stop `cytotriage serve`" in run("restore", "--in-place", *place, status=2)
    index = next(backups.glob("snapshots/*/backup.json"))
    index.write_text(json.dumps(json.loads(index.read_text()) | {"objects": {"../escape": [0, ""]}}))
    assert "damaged" in run("restore", backups, "--data", outside / "new", status=2)
    index.write_text('{"format_version": 2}')
    assert "Upgrade cytotriage" in run("restore", backups, "--data", outside / "new", status=2)


@embedded_only
def test_no_backup_is_begun_beneath_a_disk_that_is_not_mounted(rig, backups, place, outside, monkeypatch):
    backups.mkdir()
    (outside / "fstab").write_text(f"/dev/b {backups} ext4 nofail 0 0")
    monkeypatch.setattr("cytotriage.runtime.storage.mounts.CONFIGURED", outside / "fstab")
    assert "not mounted" in run("backup", backups, *place, status=2)


@embedded_only
def test_a_damaged_database_pushes_out_no_backup(lab, back_up, backups, place, tmp_path):
    lab.scan("C27-1")
    name = back_up()
    with lab.rig.database.reading() as session:
        page = session.scalar(text("SELECT rootpage FROM sqlite_schema WHERE name = 'analyses'"))
    lab.rig.database.close()
    with (tmp_path / "cytotriage.db").open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(bytes(4096))
    assert "is damaged, so no backup" in run("backup", backups, "--keep=1", *place, status=2)
    assert [*Archive(backups).snapshots] == [name]


@embedded_only
def test_a_backup_deletes_nothing_of_another_programs(rig, back_up, backups, place):
    for name in "snapshots/daily.0/letter.txt", "work/letter.txt":
        (backups / "snapshots").mkdir(parents=True)
        (backups / name).parent.mkdir()
        (backups / name).touch()
        assert "holds other files" in run("backup", backups, *place, status=2)
        assert (backups / name).exists()
        shutil.rmtree(backups)
    for left_by_a_first_try in "snapshots/20270101T000000.000Z", "store":
        (backups / left_by_a_first_try).mkdir(parents=True)
    back_up()
    (backups / "snapshots/daily.0").mkdir()
    newest = back_up("--keep=1")
    assert {path.name for path in (backups / "snapshots").iterdir()} == {newest, "daily.0"}


@embedded_only
def test_the_released_formats_open(rig, tmp_path, backups):
    (backups / "snapshots/a").mkdir(parents=True)
    shutil.copy(RELEASED / "backup-1.json", backups / "snapshots/a/backup.json")
    assert Archive(backups).snapshots["a"].model_dump(mode="json") == json.loads(
        (RELEASED / "backup-1.json").read_text()
    )
    rig.work.create("removals/a", (RELEASED / "removal-1.json").read_bytes())
    assert "now repeated: 1" in run("restore", "--in-place", "--data", tmp_path)
