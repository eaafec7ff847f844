import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from cytotriage.admin.retention import expiry
from cytotriage.apps.api.ordering.handler import OrderHandler
from cytotriage.cases.db.case_tables import Case, Scan, Status
from cytotriage.common.errors import TransientError
from cytotriage.launch.serve import Setup, analysis
from cytotriage.lis.profile import Profile
from cytotriage.runtime.settings import DataFolder, ServiceSettings, WebSettings
from cytotriage.runtime.storage.manifest import MANIFESTS
from tests.admin.installation.conftest import deliver, reports, rows, run
from tests.apps.api.lab import ApiError
from tests.apps.api.plates import export, named
from tests.lis.peers import order
from tests.pipeline.conftest import embedded_only
from tests.stack.servers import wait_until
from tests.stack.uploads import put_files, put_slide


def test_only_what_is_closed_and_old_expires_and_slides_first(lab, doctor, place, later):
    ids = {name: lab.scan(name, cells=1) for name in ("DONE", "UNREAD", "REOPENED", "UNDELIVERED", "RETRIED")}
    for name in "DONE", "REOPENED", "RETRIED":
        doctor.sign_positive(ids[name])
    deliver(lab)
    doctor.sign_positive(ids["UNDELIVERED"])
    lab.scan("REOPENED")
    [done], [retried] = lab.rig.scans(accession="DONE"), lab.rig.scans(accession="RETRIED")
    lab.rig.retry(retried)
    lab.rig.upload(lab.slide, file="unmatched.ndpi")
    lab.rig.upload(lab.slide, is_control=True, sha256="c" * 64)
    doctor.DismissScan(
        scan_id=(junk := lab.rig.upload(lab.slide, file="junk.ndpi", refusal={"reason": "corrupt"})), reason="Junk"
    )
    for control in "NW", "CA":
        assert not OrderHandler(lab.rig.database, Profile(), None).take(order("CANCELLED", control))
    finding = doctor.findings(ids["DONE"])[0]
    assert doctor.GetTile(analysis_id=finding["analysis_id"], level=5)["jpeg"]
    before, signed, everyone = rows(lab.rig.database), reports(lab.rig.database), {*lab.rig.scans()}
    assert [scan_id for scan_id, scan in lab.rig.scans().items() if scan["is_dismissed"]] == [junk]
    periods = "--keep-slides=90d", "--keep-cases=2 years"

    def stored():
        return {name.split("/")[1] for name in lab.rig.slides.names("slides/")}

    later(89)
    assert "Removed the images of 0 cases and 0 scans" in run("expire", *periods, *place)
    later(36500)
    assert "nothing expires" in run("expire", *place)
    assert run("expire", "--keep-slides=90d", "--dry-run", *place).split()[:3] == ["DONE", "junk.ndpi", "Would"]
    assert "Would erase 2 cases and 2 scans" in run("expire", *periods, "--dry-run", *place)
    assert (rows(lab.rig.database), stored()) == (before, everyone)

    later(91)
    said = run("expire", *place, env={"CYTOTRIAGE_KEEP_SLIDES": "90D", "CYTOTRIAGE_KEEP_CASES": "2y"})
    assert said == "Erased 0 cases and 0 scans.\nRemoved the images of 1 case and 2 scans.\n"
    assert (stored(), reports(lab.rig.database), {*lab.rig.scans()}) == (everyone - {done, junk}, signed, everyone)
    case = doctor.case(ids["DONE"])
    assert case["case"]["status"] == "signed" and case["scans"][0]["images_removed_at"]
    assert doctor.GetReport(report_id=case["signatures"][0]["report_id"])["images_removed_at"]
    for ask, fields in (
        (doctor.GetTile, {"analysis_id": finding["analysis_id"], "level": 5}),
        (doctor.GetLabel, {"scan_id": done}),
        (doctor.RetryScan, {"scan_id": done}),
    ):
        with pytest.raises(ApiError, match=r"images of scan .* were removed"):
            ask(**fields)

    later(732)
    assert "Erased 2 cases and 2 scans" in run("expire", *periods, *place)
    assert "Erased 0 cases and 0 scans" in run("expire", *periods, *place)
    accessions = {each.accession for each in rows(lab.rig.database)["cases"] if not each.accession.startswith("erased")}
    assert (accessions, {*lab.rig.scans()}) == (ids.keys() - {"DONE"}, everyone - {done, junk})


def test_a_slide_that_is_sent_again_after_it_has_expired_expires_again(lab, doctor, place, later):
    same = {"file": "C27-1.ndpi", "sha256": "a" * 64}
    doctor.sign_positive(lab.scan("C27-1", cells=1, **same))
    deliver(lab)
    later(2)
    run("expire", "--keep-slides=1d", *place)
    lab.rig.upload(lab.slide, accession="C27-1", **same)
    for count in "1 case and 1 scan", "0 cases and 0 scans":
        assert count in run("expire", "--keep-slides=1d", *place)
    assert lab.rig.slides.names("slides/") == []


def test_what_came_lately_under_an_old_accession_does_not_expire_with_its_case(lab, doctor, place, monkeypatch):
    for name in "PLATE", "RUN", "JUNK":
        doctor.sign_positive(lab.scan(name, cells=1))
    deliver(lab)
    a_day_later = type("Clock", (), {"time": lambda now=time.time(): now + 86400})  # noqa: B008
    doctor.UploadPlate(model="Test panel", file=named(export({"plate": "positive"})))
    doctor.SaveRun(name="R1", accessions=["RUN"])
    junk = lab.rig.upload(lab.slide, accession="JUNK")
    with lab.rig.database.writing() as session:
        session.execute(update(Scan).filter_by(id=junk).values(case_id=None, is_dismissed=True))
        session.execute(update(Case).filter_by(accession="JUNK").values(status=Status.SIGNED, status_at=0))
    monkeypatch.setattr(expiry, "time", a_day_later)
    before = rows(lab.rig.database)
    assert "Erased 1 case and 1 scan" in run("expire", "--keep-cases=1d", *place)
    after = rows(lab.rig.database)
    assert all(before[table] == after[table] != [] for table in ("plates", "plate_positives", "listed_slides"))
    assert lab.rig.slides.names(f"slides/{junk}/")


def test_only_old_files_that_have_neither_a_manifest_nor_a_scan_are_deleted(rig, tiny, place, later):
    abandoned, unrecorded, bereft = put_files(rig.slides, tiny, tiny), put_slide(rig.slides, tiny), rig.upload(tiny)
    rig.slides.delete(MANIFESTS + bereft)
    rig.upload(tiny)
    names = rig.slides.names("slides/")
    later(13)
    assert "upload" not in run("expire", *place)
    later(15)
    assert "Would delete 1 upload that never finished" in run("expire", "--dry-run", *place)
    assert rig.slides.names("slides/") == names
    assert "Deleted 1 upload" in run("expire", *place)
    assert rig.slides.names("slides/") == [name for name in names if abandoned not in name]
    assert len(names) == 5 and rig.slides.names(f"slides/{unrecorded}/")


@embedded_only
def test_serve_deletes_abandoned_uploads_and_tries_again_soon_after_a_failure(rig, tiny, tmp_path, later, monkeypatch):
    def fail_once(records):
        monkeypatch.setattr(analysis, "delete_abandoned_uploads", delete)
        raise TransientError("The disk is away.")

    put_files(rig.slides, tiny)
    later(15)
    delete, stop = analysis.delete_abandoned_uploads, threading.Event()
    monkeypatch.setattr(analysis, "delete_abandoned_uploads", fail_once)
    monkeypatch.setattr(analysis, "REGISTRY", SimpleNamespace(register=lambda _: None))
    monkeypatch.setattr("os.nice", lambda _: None)
    monkeypatch.setattr("cytotriage.runtime.service._LONGEST_RETRY_S", 0.01)
    setup = Setup(DataFolder(tmp_path), None, ServiceSettings("127.0.0.1", None, 1, (), 1), WebSettings(), "test")
    with ExitStack() as stack:
        (daily,) = (each for each in analysis.start(setup, stack).periodic_tasks if each.pause_s == 86400)
        assert rig.slides.names("slides/")
        threading.Thread(target=daily.repeat, args=[stop], daemon=True).start()
        stack.callback(daily.wake.set), stack.callback(stop.set)
        wait_until(lambda: not rig.slides.names("slides/") and not daily.problem, 20, "the clean-up")


@pytest.mark.parametrize(
    "periods",
    [
        ["--keep-cases=10"],
        ["--keep-slides=0d"],
        ["--keep-cases=6m"],
        ["--keep-cases=1,5y"],
        ["--keep-slides=2y", "--keep-cases=1y"],
    ],
)
def test_a_doubtful_period_is_refused(periods):
    assert "--keep-" in run("expire", *periods, status=2)


@embedded_only
def test_the_dashboard_shows_the_report_and_says_that_its_images_are_gone(lab, doctor, place, later, browser):
    doctor.sign_positive(case_id := lab.scan("C27-1", cells=2))
    deliver(lab)
    later(2)
    run("expire", "--keep-slides=1d", *place)
    failed = []
    with browser.new_page(extra_http_headers={"Authorization": f"Bearer {doctor.token}"}) as page:
        page.on("response", lambda reply: reply.ok or failed.append(reply.url))
        page.on("pageerror", failed.append)
        page.goto(f"{lab.url}/#/cases/{case_id}")
        expect(page.locator(".workspace")).to_contain_text("The images were removed on", timeout=60_000)
        page.keyboard.press("p")
        report = page.locator("article.report")
        expect(report).to_contain_text("Dual-stained cells confirmed1", timeout=60_000)
        expect(report).to_contain_text("The images were removed on")
        assert (report.locator("img").count(), failed) == (0, [])
