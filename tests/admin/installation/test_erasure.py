import json
import re
import shutil
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import event, exc, text

from cytotriage.admin.backup import free_space
from cytotriage.admin.installation import Installation
from cytotriage.admin.retention import garbage_collection
from cytotriage.admin.retention.mentions import pattern_of
from cytotriage.apps.api.ordering.handler import OrderHandler
from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Base
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.scans.holds import barcode_hash
from cytotriage.cases.staining import runs
from cytotriage.common.errors import TransientError
from cytotriage.lis.profile import Profile
from cytotriage.runtime.storage.manifest import MANIFESTS
from tests.admin.installation.conftest import rows, run, watch
from tests.apps.api.lab import ApiError
from tests.apps.api.plates import export, named
from tests.lis.peers import BERTA, order
from tests.pipeline.conftest import cluster_only, embedded_only
from tests.slides.builders import dicom, ndpi, picture

MARK = "ZQXMARK"
ACCESSION, OTHER = f"{MARK}-1", "C27-2"
PATIENT = f"{MARK}77^^^WARD^MR||{MARK}son^Anna||19800229|F"
WHY = "--reason", "Request 41"

# A new table goes into one of these. If it holds anything of a case, `everything` fills it, and erasure clears it.
ERASED = {
    *("cases", "scans", "analyses", "tasks", "disputes", "verdicts", "signatures", "announcements", "audit_events"),
    *("orders", "patient_keys", "receipts", "plates", "plate_positives", "attachments", "listed_slides"),
    *("set_slides", "readings"),
}
FREE_OF_CASE_DATA = {
    *("models", "methylation_models", "scanners", "users", "credentials", "staining_runs"),
    *("removals", "restores", "database_id", "reading_sets", "rounds"),
}


def holds_mark(content):
    return MARK.lower().encode() in content.lower()


def everything(lab, doctor):
    """A case that has left a trace in every table that can hold one, beside another. Gives both their ids."""
    desk, database = OrderHandler(lab.rig.database, Profile(), None), lab.rig.database
    assert not desk.take(re.sub(rb"\|M\d+\|", f"|{ACCESSION}|".encode(), order(ACCESSION, patient=PATIENT)))
    assert not desk.take(order(OTHER, patient=BERTA))
    with database.writing() as session:
        runs.save_runs(session, "test", {"RUN-1": runs.RunList("LOT-1", {ACCESSION: False, "C27-9": False})})
    doctor.ImportCases(content=named(f"accession,history\n{ACCESSION},Mrs {MARK}son had a LEEP\n")["content"])
    same = {"file": f"{ACCESSION}.ndpi", "sha256": "a" * 64}
    case_id, other_id = lab.scan(ACCESSION, cells=2, **same), lab.scan(OTHER, cells=1)
    lab.rig.upload(lab.slide, accession=ACCESSION, **same)  # a duplicate
    plate = named(export({ACCESSION.lower(): "positive", OTHER: "negative"}), f"with {ACCESSION}.txt")
    plate_id = doctor.UploadPlate(model="Test panel", file=plate)["plate_id"]
    doctor.AttachPlate(plate_id=plate_id, samples=[ACCESSION.lower(), OTHER])
    doctor.sign_positive(case_id, comment=f"Mrs {MARK}son")
    doctor.sign_positive(other_id)
    doctor.InviteReader(
        set_id=doctor.CreateReadingSet(name="Two", slides=[ACCESSION, OTHER])["set_id"], reader=doctor.name
    )
    reading_id = doctor.ListReadingSets()["sets"][0]["rounds"][0]["next_reading_id"]
    while reading_id:
        reading_id = doctor.FinishReading(reading_id=reading_id, call="negative", reading_s=9)["next_reading_id"]
    doctor.WithdrawResults(result_ids=[doctor.case(case_id)["methylation"][0]["id"]], reason=f"Not {MARK}son's")
    with database.writing() as session:
        audit.record(session, "test", "export_case", case_id, folder="/studies/a")
    held = lab.rig.upload(lab.slide, conflicting_accessions=[ACCESSION, "C27-3"], file=MARK, sha256="b" * 64)
    with database.writing() as session:
        lifecycle.dismiss(
            session, "test", lifecycle.get_scan(session, lab.rig.upload(lab.slide)), f"Taken for {ACCESSION}."
        )
    return case_id, other_id, held


def test_every_table_is_erased_or_holds_nothing_of_a_case():
    assert Base.metadata.tables.keys() == ERASED | FREE_OF_CASE_DATA


def test_erasure_leaves_nothing_of_the_case_and_all_of_its_neighbour(lab, doctor, place):
    case_id, other_id, held = everything(lab, doctor)
    rig, before = lab.rig, rows(lab.rig.database)
    neighbour = doctor.case(other_id)
    report = doctor.GetReport(report_id=neighbour["signatures"][0]["report_id"])
    gone_report, analysis_id = (
        doctor.case(case_id)["signatures"][0]["report_id"],
        doctor.findings(case_id)[0]["analysis_id"],
    )
    assert "held scan" in run("erase", ACCESSION, *WHY, "--yes", *place, status=2)
    doctor.AssignScan(scan_id=held, accession=ACCESSION, reason=f"The glass says {MARK}son")
    kept_scans = rig.scans().keys() - rig.scans(accession=ACCESSION).keys()

    said = run("erase", f" {ACCESSION.lower()} ", *WHY, *place, input="y\n")

    assert "3 scans and 1 signed report" in said and "never will be" in said and "export in /studies/a" in said
    after = rows(rig.database)
    assert {name for name in ERASED if {*map(repr, before[name])} <= {*map(repr, after[name])}} == set()
    assert not holds_mark(repr(after).encode())
    assert not any(
        holds_mark(store.read(name))
        for store in (rig.slides, rig.work)
        for top in ("inbox/", "removals/")
        for name in store.names(top)
    )
    assert {name.split("/")[1] for name in rig.slides.names("slides/")} == kept_scans == rig.scans().keys()
    assert {each.action: each.detail for each in after["audit_events"] if each.case_id == case_id and each.detail} == {
        "erase_case": {"reason": "Request 41"}
    }
    assert {each.id for each in before["audit_events"]} < {each.id for each in after["audit_events"]}
    assert (doctor.case(other_id), doctor.GetReport(report_id=report["report"]["id"])) == (neighbour, report)
    plate = doctor.GetPlate(plate_id=1)
    assert [(each["sample"], each["state"]) for each in plate["matches"]] == [(OTHER, "attached")]
    assert [each["accession"] for each in doctor.ListCases()["cases"]] == [OTHER]
    assert {each["id"] for each in doctor.ListScans()["scans"]} == kept_scans
    for ask in lambda: doctor.GetReport(report_id=gone_report), lambda: doctor.GetTile(analysis_id=analysis_id):
        with pytest.raises(ApiError, match="not_found"):
            ask()
    for table, column in ("signatures", "comment"), ("audit_events", "actor"):
        for change in f"UPDATE {table} SET {column} = ''", f"DELETE FROM {table}":
            with pytest.raises(exc.DBAPIError, match="append only"), rig.database.writing() as session:
                session.execute(text(change))
    assert lab.scan("C27-4") > case_id  # an id is never another patient's


def test_another_cases_scan_keeps_no_hash_of_the_accession(lab, doctor, place):
    def hashes():
        return {scan.other_barcode_sha256 for scan in rows(lab.rig.database)["scans"]} - {None}

    lab.scan(ACCESSION), lab.scan(OTHER)
    held = lab.rig.upload(lab.slide, conflicting_accessions=[ACCESSION, OTHER], sha256="b" * 64)
    doctor.AssignScan(scan_id=held, accession=OTHER, reason="As the glass says")
    assert hashes() == {barcode_hash(ACCESSION)}
    run("erase", ACCESSION, *WHY, "--yes", *place)
    assert hashes() == set()


@embedded_only
def test_no_byte_of_the_data_folder_holds_it_and_the_uploader_leaves_it_erased(lab, doctor, tmp_path, outside):
    # As SQLite is built on most systems but Debian.
    lab.rig.database.engine.dispose()
    event.listen(
        lab.rig.database.engine, "connect", lambda connection, _: connection.execute("PRAGMA secure_delete = 0")
    )
    (outside / f"{ACCESSION}.ndpi.ndpa").write_text("<annotations/>")
    dicom(outside / f"{ACCESSION}_b.dcm", picture(512, 512))
    ndpi(outside / f"{ACCESSION}_c.ndpi", picture(512, 512))
    *_, held = everything(lab, doctor)
    sent = watch(tmp_path, lab.rig.intake, outside)
    doctor.AssignScan(scan_id=held, accession=ACCESSION)
    (copy := lab.rig.copies.folder / held / f"{ACCESSION}.svs").parent.mkdir()
    copy.write_text(MARK)
    lab.rig.work.create("candidates/spent-0", MARK.encode())

    def marked():
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        return {path.relative_to(tmp_path).parts[0] for path in files if holds_mark(path.read_bytes() + bytes(path))}

    assert marked() >= {"cytotriage.db-wal", "upload-journal.db", "store", "work", "cache"}
    said = run("erase", ACCESSION, *WHY, "--yes", "--data", tmp_path)
    assert f"Not erased: the scanner's own {ACCESSION}_c.ndpi" in said
    assert marked() == set()

    left = lab.rig.scans()
    assert sent == 2 and watch(tmp_path, lab.rig.intake, outside) == 0
    lab.rig.reconciler.find_uploads()
    assert (lab.rig.scans(), marked()) == (left, set())

    (tmp_path / "upload-journal.db").unlink()
    assert watch(tmp_path, lab.rig.intake, outside) == sent
    garbage_collection.collect_garbage(Installation.in_folder(lab.rig.database, tmp_path))
    again = [scan for scan_id, scan in lab.rig.scans().items() if scan_id not in left]
    assert {(scan["file"], scan["error"]["reason"]) for scan in again} == {("", "erased")}
    assert marked() == set()

    shutil.move(outside / f"{ACCESSION}_c.ndpi", outside / "C27-5.ndpi")  # it was under the wrong accession
    watch(tmp_path, lab.rig.intake, outside)
    assert [scan["state"] for scan in lab.rig.scans(accession="C27-5").values()] == ["waiting"]


@embedded_only
@pytest.mark.parametrize("kind", ["own", "link", "bind mount"])
def test_the_slide_goes_from_the_data_folders_own_incoming_only(lab, tmp_path, outside, monkeypatch, kind):
    incoming, is_own = tmp_path / "incoming", kind == "own"
    incoming.symlink_to(outside) if kind == "link" else incoming.mkdir()
    if kind == "bind mount":
        (outside / "mounts").write_text(f"/dev/a {incoming} ext4 rw 0 0")
        monkeypatch.setattr("cytotriage.runtime.storage.mounts.MOUNTED", outside / "mounts")
    for name in MARK, "moved", "other":
        (incoming / name).mkdir()
    slide = ndpi(incoming / MARK / f"{ACCESSION}.ndpi", picture(512, 512))
    slide.with_suffix(".ndpi.ndpa").write_text("<annotations/>")
    ndpi(incoming / f"{OTHER}.ndpi", picture(256, 256))
    watch(tmp_path, lab.rig.intake, incoming)
    shutil.copy(slide, incoming / "moved")
    corrected = shutil.copy(slide, incoming / "C27-5.ndpi")
    (namesake := incoming / "other" / slide.name).write_bytes(slide.read_bytes()[::-1])
    before = {*incoming.rglob("*")}

    said = run("erase", ACCESSION, *WHY, "--yes", "--data", tmp_path)

    assert (f"Erased too: {slide}" in said, "the scanner's own" in said) == (is_own, not is_own)
    others = {incoming / f"{OTHER}.ndpi", corrected, namesake, namesake.parent}
    assert {*incoming.rglob("*")} == (others if is_own else before)


@embedded_only
def test_a_large_database_is_not_rewritten_while_it_serves(lab, doctor, tmp_path, outside, monkeypatch):
    def free_pages():
        with lab.rig.database.reading() as session:
            return session.scalar(text("PRAGMA freelist_count"))

    monkeypatch.setattr(free_space, "_LARGEST_REWRITE_WHILE_SERVING_BYTES", 0)
    monkeypatch.setattr("cytotriage.launch.serve.supervise", lambda *_: 0)
    doctor.sign_positive(lab.scan(ACCESSION, cells=50), comment=f"{MARK} " * 200)
    with FileLock(tmp_path / "serve.lock"):
        assert "at its next start" in run("erase", ACCESSION, *WHY, "--yes", "--data", tmp_path)
    assert free_pages()
    assert not any(holds_mark(path.read_bytes()) for path in tmp_path.glob("cytotriage.db-wal"))
    run("backup", outside, "--data", tmp_path)
    assert not any(holds_mark(path.read_bytes()) for path in outside.glob("snapshots/*/*.db"))
    assert ["Rewriting" in run("serve", "--data", tmp_path) for _ in range(2)] == [True, False]
    assert not free_pages()


@embedded_only
def test_an_erasure_that_waits_for_a_long_read_keeps_no_writer_waiting(lab, doctor, tmp_path, monkeypatch):
    def write_and_end_the_read(seconds):
        doctor.SetBlinded(blinded=True)
        reader.rollback()

    lab.scan(ACCESSION)
    monkeypatch.setattr(free_space, "time", SimpleNamespace(sleep=write_and_end_the_read))
    with lab.rig.database.reading() as reader:
        reader.execute(text("SELECT * FROM cases"))
        run("erase", ACCESSION, *WHY, "--yes", "--data", tmp_path)
        assert not reader.in_transaction()


def test_an_erasure_that_is_cut_short_brings_nothing_back_and_is_finished_later(lab, place, monkeypatch):
    def refuse(store, name):
        raise TransientError("The bucket failed (403 Forbidden).")

    scan_id = lab.rig.upload(lab.slide, accession=ACCESSION)
    job = lab.rig.claim("tiler")
    with monkeypatch.context() as patch:
        patch.setattr(type(lab.rig.slides), "delete", refuse)
        assert "`cytotriage expire` finishes" in run("erase", ACCESSION, *WHY, "--yes", *place, status=1)
    lab.rig.commit(job, lab.rig.stages["tiler"](job))  # its worker was still at it
    lab.rig.reconciler.find_uploads()
    assert (lab.rig.scans(), lab.rig.tasks(), lab.rig.slides.names(MANIFESTS)) == ({}, [], [MANIFESTS + scan_id])
    run("expire", *place)
    assert lab.rig.slides.names(MANIFESTS) == lab.rig.slides.names("slides/") == []


@embedded_only
def test_nothing_changes_unless_all_is_in_order(lab, doctor, place):
    *_, held = everything(lab, doctor)
    own = next(scan_id for scan_id, scan in lab.rig.scans(accession=ACCESSION).items() if scan_id != held)
    run("erase", "--scan", held[:8], *WHY, "--yes", *place)
    control = lab.rig.upload(lab.slide, is_control=True, sha256="c" * 64)
    before = rows(lab.rig.database)
    for arguments, status, words in (
        ([ACCESSION, *WHY, "--dry-run"], 0, "1 signed report"),
        ([ACCESSION, *WHY], 1, "Aborted"),
        (["C27-404", *WHY, "--yes"], 2, "Nothing is known of C27-404"),
        ([ACCESSION, "--reason", " ", "--yes"], 2, "Give a reason"),
        ([ACCESSION, "--reason", f"for {ACCESSION.lower()}", "--yes"], 2, "must not say"),
        ([ACCESSION, "--reason", f"Mrs {MARK}son asked", "--yes"], 2, "must not say"),
        (["--scan", own, *WHY, "--yes"], 2, "belongs to a case"),
        (["--scan", held, *WHY, "--yes"], 2, "erased already"),
        (["--scan", control, *WHY, "--yes"], 2, "control slide"),
        ([*WHY, "--yes"], 2, "either an accession or --scan"),
    ):
        assert words in run("erase", *arguments, *place, status=status, input="n\n")
    assert rows(lab.rig.database) == before


def test_an_export_that_was_made_while_a_scan_was_in_another_case_is_named(lab, doctor, place):
    def export_other(folder):
        with lab.rig.database.writing() as session:
            audit.record(session, "test", "export_case", other_id, folder=folder)

    other_id = lab.scan(OTHER)
    export_other("/before")
    moved, held = (
        lab.rig.upload(lab.slide, accession=OTHER),
        lab.rig.upload(lab.slide, accession=OTHER, sha256="b" * 64),
    )
    export_other("/during")
    doctor.AssignScan(scan_id=moved, accession=ACCESSION)
    lab.rig.upload(lab.slide, accession="C27-3", sha256="b" * 64)
    assert re.findall(r"export in (\S+)", run("erase", "--scan", held, *WHY, "--dry-run", *place)) == ["/during"]
    export_other("/after")
    assert re.findall(r"export in (\S+)", run("erase", ACCESSION, *WHY, "--dry-run", *place)) == ["/during"]


@embedded_only
def test_a_sample_that_never_had_a_case_is_erased_from_its_plate_for_good(lab, doctor, place):
    plate = named(export({ACCESSION: "positive", f"{ACCESSION}2": "negative"}))
    doctor.UploadPlate(model="Test panel", file=plate)
    run("erase", ACCESSION, *WHY, "--yes", *place)
    assert doctor.UploadPlate(model="Test panel", file=plate) == {"plate_id": 1, "new": False}
    kept = doctor.GetPlate(plate_id=1)
    assert set(re.findall(rf"{MARK}[-\d]*", json.dumps(kept))) == {f"{ACCESSION}2"}
    assert kept["summary"]["samples"] == 1


@given(st.text("AB1-.(\\ä", min_size=1), st.sampled_from("A1ä"))
def test_an_accession_is_found_as_a_whole_word_only(accession, more):
    pattern = pattern_of([accession, ""])
    assert pattern.search(f"see {accession.lower()}_a")
    assert pattern.fullmatch(accession.replace("-", "\N{EN DASH}"))
    assert not pattern.fullmatch(accession + more) and not pattern.match(f"{accession}{more}")


@cluster_only
def test_swapped_buckets_are_refused_before_anything_is_erased(lab, doctor, place):
    case_id, (*database, bucket, work_bucket) = lab.scan(OTHER), place
    slides, work = (option.partition("=")[2] for option in (bucket, work_bucket))
    for wrong, said in ((work, work), "--bucket holds none"), ((slides, slides), "--work-bucket holds none"):
        buckets = f"--bucket={wrong[0]}", f"--work-bucket={wrong[1]}"
        assert said in run("erase", OTHER, *WHY, "--yes", *database, *buckets, status=2)
    assert doctor.case(case_id)["case"]["accession"] == OTHER
