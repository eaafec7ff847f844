import csv
import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from filelock import FileLock
from sqlalchemy import select

from cytotriage.admin.export import exporting
from cytotriage.admin.export.rows import COLUMNS, genotypes_or_withheld
from cytotriage.admin.export.selection import Pseudonyms
from cytotriage.cases.db.case_tables import Case, Queue, Scan
from cytotriage.cases.db.review_tables import AuditEvent
from cytotriage.cli import main
from cytotriage.common.errors import TransientError
from cytotriage.detection.geometry import TILE_PX
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import new_id, slide_object
from cytotriage.slides import Box, open_slide
from cytotriage.training.examples import split_by_patient
from cytotriage.training.patients import PatientKey
from cytotriage.training.sources import read_sources
from tests.admin.export.marked import SIDE_PX, WORD, marked_ndpi, marked_tiff, traces_in
from tests.apps.api import plates
from tests.apps.api.lab import area, result_of
from tests.conftest import REPOSITORY
from tests.manual.pages import to_run
from tests.pipeline.conftest import embedded_only
from tests.pipeline.rig import final_result
from tests.slides import builders

RELEASED = REPOSITORY / "tests/pipeline/released/export-1.json"


@pytest.fixture(scope="module")
def methylation_models(tmp_path_factory):
    return [plates.write_models(tmp_path_factory.mktemp("models"))]


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    return {
        "ndpi": marked_ndpi(folder / f"{WORD}.ndpi"),
        "svs": marked_tiff(folder / f"{WORD}.svs"),
        "dicom": builders.dicom(folder / f"{WORD}.dcm", *[builders.picture(SIDE_PX, SIDE_PX)] * 2, PatientName=WORD),
    }


class Site:
    def __init__(self, lab, slides, folder):
        self.lab, self.slides, self.folder, self.out = lab, slides, folder, folder / "out"
        self.reader = lab.user(f"{WORD}-reader", "reviewer", "pathologist", "admin")
        self.key = folder / "lab.key"

    def scan(self, accession, kind="ndpi", cells=((150, 150),)):
        fields = {"accession": accession, "sha256": new_id() * 2, "scanner": WORD}
        scan_id, result = self.lab.rig.upload(self.slides[kind], **fields), result_of(self.lab.slide, len(cells))
        result["slide"] |= {"format": kind, "width_px": SIDE_PX, "height_px": SIDE_PX, "sha256": fields["sha256"]}
        result["model"] |= {"name": WORD, "trained_on": WORD, "validated_on": WORD}
        result["cells"] = [{"x_px": x, "y_px": y, "z_um": 0.0, "score": 0.9} for x, y in cells]
        self.lab.rig.commit(self.lab.rig.claim(Queue.TILER), final_result(result | {"mpp": builders.MPP}))
        return scan_id

    def judge(self, scan_id, **verdicts):
        """By the finding's id; for an added cell, with its place."""
        analysis_id = self.reader.findings(self.lab.case_id(scan_id))[0]["analysis_id"]
        given = [
            dict(zip(("finding_id", "verdict", "x_px", "y_px"), (name, *np.atleast_1d(said).tolist()), strict=False))
            for name, said in verdicts.items()
        ]
        self.reader.SetVerdicts(analysis_id=analysis_id, verdicts=given)

    def export(self, *arguments, out=None):
        rig = self.lab.rig
        place = ["--data", self.folder]
        if not isinstance(rig.slides, FolderStore):
            url = rig.database.engine.url.render_as_string(hide_password=False)
            place = ["--database-url", url, "--bucket", rig.slides.bucket.name]
        arguments = ["export", out or self.out, *place, "--patient-key", self.key, *arguments]
        return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)

    def table(self, name):
        return [*csv.DictReader((self.out / name).read_text("utf-8-sig").splitlines())]

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name


@pytest.fixture
def site(lab, slides, tmp_path):
    return Site(lab, slides, tmp_path)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_export_holds_everything_but_who_it_is_of(site):
    accessions = [f"{WORD}-{number}" for number in range(4)]
    scan_ids = [site.scan(*each) for each in zip(accessions, ("ndpi", "svs", "dicom"), strict=False)]
    held = site.lab.rig.upload(site.slides["ndpi"], sha256=new_id() * 2, conflicting_accessions=["A", "B"])
    site.lab.conclude()
    orders = f"accession,hpv,name,mrn,history\n{accessions[0]},HPV16; other,{WORD},{WORD},{WORD}\n"
    orders += f"{accessions[1]},16 {WORD},,,\n{accessions[2]},,,,\n"
    site.reader.ImportCases(content=plates.named(orders)["content"])
    for scan_id in scan_ids:
        site.judge(scan_id, c1="confirmed", adeadbeef0=("rejected", 800, 800))
    samples = {accessions[0]: "positive", accessions[1]: "negative"}
    plate = site.reader.UploadPlate(model=plates.PANEL.name, file=plates.named(plates.export(samples), f"{WORD}.txt"))
    site.reader.AttachPlate(plate_id=plate["plate_id"], samples=[*samples], reason=WORD)
    site.reader.sign(site.lab.case_id(scan_ids[0]), "positive", comment=WORD)
    patients = site.write("patients.csv", f"accession;MRN\n{accessions[0]};{WORD}07\n{accessions[2]};{WORD}7\n")

    ran = site.export("--patients", patients, "--links", site.folder / "links.csv", "--json")

    said, files = json.loads(ran.stdout), contents(site.out)
    assert ran.exit_code == 2
    assert [(each["scan"], each["part"]) for each in said["left_out"]] == [(scan_ids[2], "slide")]
    assert "DICOM with several focal planes" in said["left_out"][0]["message"]
    assert [note.rpartition(" ")[2] for note in said["notes"]] == ["1.", "1."]
    assert said["counts"] == json.loads(files["export.json"])["counts"]
    assert said["counts"] == {
        **{
            "cases": 3,
            "scans": 3,
            "readings": 1,
            "verdicts": 6,
            "methylation": 2,
            "markers": 2 * len(plates.PAPER_PANEL),
        },
        **{"results": 3, "slides": 2, "positive_tiles": 3, "negative_tiles": 3},
    }

    with site.lab.rig.database.reading() as session:
        scans, events = session.scalars(select(Scan)).all(), session.scalars(select(AuditEvent)).all()
    key = PatientKey.at(site.key)
    ids = [text for scan in scans for text in (scan.id, scan.slide_sha256, scan.manifest_sha256)]
    secrets = [*ids, held, "deadbeef", key.secret.decode(), key.fingerprint, *map(key.hash, accessions)]
    everything = b"".join([*files.values(), *map(str.encode, files)])
    assert traces_in(everything) == []
    assert [secret for secret in secrets if secret[:8].encode() in everything] == []
    texts = b"".join(content for name, content in files.items() if "/" not in name).decode()
    assert not re.search(r"\d{4}-\d\d-\d\d|(?<![\w.])1[78]\d{8}\b", texts)
    assert sorted(each.action for each in events if each.action.startswith("export")) == [
        *["export_case"] * 3,
        *["export_finished", "export_started"],
    ]

    links = [*csv.DictReader((site.folder / "links.csv").read_text("utf-8-sig").splitlines())]
    first, second, third = sorted(links, key=lambda row: row["accession"])
    assert first["patient"] == third["patient"] != second["patient"]
    assert (site.folder / "links.csv").stat().st_mode & 0o077 == 0
    cases, by_scan = ({row[name]: row for row in site.table(f"{name}s.csv")} for name in ("case", "scan"))
    assert [*cases] == sorted(cases)
    assert [cases[each["case"]]["hpv_genotypes"] for each in (first, second)] == ["HPV16; other", "withheld"]
    assert (by_scan[third["scan"]]["left_out"], by_scan[third["scan"]]["tiles"]) == ("unsupported", "2")
    assert [(row["case"], row["call"]) for row in site.table("readings.csv")] == [(first["case"], "positive")]
    assert {row["case"]: row["call"] for row in site.table("methylation.csv")} == {
        first["case"]: "positive",
        second["case"]: "negative",
    }
    assert {(row["kind"], row["verdict"], row["x_px"]) for row in site.table("verdicts.csv")} == {
        ("cell", "confirmed", "150"),
        ("added", "rejected", "800"),
    }
    results = [json.loads(line) for line in files["results.jsonl"].splitlines()]
    assert [(each["call"], each["cells"][0]["x_px"]) for each in results] == [("positive", 150)] * 3

    # As `model train` reads them.
    examples = read_sources([site.out / "tiles"], [], None, None, lambda _: None).examples
    assert all(split_by_patient(examples, 0))
    assert {each.patient for each in examples} == {first["patient"], second["patient"]}
    assert {each.pixels().shape for each in examples} == {(TILE_PX, TILE_PX, 3)}
    (tile,) = (each for each in examples if each.is_positive and first["scan"] in each.path.name)
    with open_slide(site.out / by_scan[first["scan"]]["slide"]) as slide:
        assert np.array_equal(tile.pixels(), slide.read([Box(0, 0, TILE_PX, TILE_PX)])[0].pixels)


@embedded_only
def test_no_tile_that_may_show_a_dual_stained_cell_is_negative(site):
    scan_id = site.scan("A", cells=[(380, 150), (150, 600), (900, 150)])
    rejected = {
        f"a0000000{i}": ("rejected", *at) for i, at in enumerate([(200, 200), (200, 650), (850, 200), (900, 900)])
    }
    site.judge(scan_id, c1="confirmed", c2="unsure", **rejected)
    assert site.export("--no-slides").exit_code == 0
    tiles = sorted((path.parent.name, path.stem.split("-")[2:4]) for path in site.out.glob("tiles/*/*"))
    # The positive one has moved, to hold all of a cell at its edge.
    assert tiles == [("negative", ["768", "768"]), ("positive", ["60", "0"])]
    site.judge(scan_id, c1="unsure")
    site.export("--no-slides")
    assert [path.parent.name for path in site.out.glob("tiles/*/*")] == ["negative"]


@embedded_only
def test_an_interrupted_export_is_carried_on_and_comes_out_the_same(site, monkeypatch):
    for accession in "AB":
        site.judge(site.scan(accession), c1="confirmed")
    calls, write_deidentified_copy, cut_tiles = [], exporting.write_deidentified_copy, exporting.cut_tiles

    def copy_but_fail_the_second(*arguments):
        calls.append("slide")
        write_deidentified_copy(*arguments)
        if calls == ["slide", "tiles", "slide"]:
            raise TransientError("The storage is away.")

    monkeypatch.setattr(exporting, "write_deidentified_copy", copy_but_fail_the_second)
    monkeypatch.setattr(exporting, "cut_tiles", lambda *arguments: calls.append("tiles") or cut_tiles(*arguments))
    assert site.export().exit_code == 1
    assert json.loads((site.out / "export.json").read_text())["complete"] is False
    (site.out / ".unfinished/scratch/slide").write_text("as a killed run leaves it")
    assert site.export().exit_code == 0
    assert calls == ["slide", "tiles", "slide", "slide", "tiles"]
    assert "Making a new key" not in site.export(out=site.folder / "again").output
    assert contents(site.out) == contents(site.folder / "again")

    site.key = site.folder / "other.key"
    assert "under another key" in site.export().stderr
    site.export("--no-slides", "--no-tiles", out=site.folder / "other")
    assert not any(row["case"] in (site.folder / "other/cases.csv").read_text() for row in site.table("cases.csv"))


@embedded_only
def test_only_listed_cases_leave_and_a_lost_slide_stops_no_other(site):
    scan_ids = [site.scan(accession) for accession in ("C-1", "C-2", "C-3")]
    site.lab.rig.slides.delete(slide_object(scan_ids[1], 0))
    ran = site.export("--cases", site.write("cases.csv", "Consented\n\nCase No;Site\nc-1;x\nC-2 ;x\nC-9;x\n"))
    assert ran.exit_code == 2
    assert f"Left out the slide of scan {scan_ids[1][:8]}" in ran.stderr
    assert "unknown or have no result: 1." in ran.stdout
    assert sorted(row["left_out"] for row in site.table("scans.csv")) == ["", "object_missing"]

    before = contents(site.out)
    withdrawn = site.export("--cases", site.write("fewer.csv", "accession\nC-3\n"))
    assert "1 file that this export would not write, such as slides/P" in withdrawn.stderr
    assert contents(site.out) == before


@embedded_only
def test_a_failed_control_is_not_exported_and_nor_is_a_negative_of_its_run(site):
    site.lab.scan("A", staining_run="R1")
    site.lab.scan("CTRL", staining_run="R1", is_control=True)
    assert site.export("--no-slides", "--no-tiles").exit_code == 0
    (case,), (scan,) = site.table("cases.csv"), site.table("scans.csv")
    result = json.loads((site.out / "results.jsonl").read_text())
    assert [case["machine_call"], scan["call"], result["call"]] == ["unsatisfactory"] * 3
    assert (scan["control"], result["reasons"]) == ("failed", ["control_failed"])


@embedded_only
def test_unread_areas_and_the_verdicts_on_them_are_exported(site):
    unread = area(300, 400, 250, "blurred", shows_chromogen=True)
    site.reader.say("viewed", site.reader.findings(site.lab.scan("A", groups=1, areas=[unread]))[0])
    assert site.export("--no-slides", "--no-tiles").exit_code == 0
    result = json.loads((site.out / "results.jsonl").read_text())
    assert (result["unread_areas"], result["thick_groups"][0]["shows_chromogen"]) == ([unread], False)
    assert (result["qc"]["places_to_view"], "unstained_fraction" in result["qc"]) == (2, True)
    (verdict,) = site.table("verdicts.csv")
    assert (verdict["finding"], verdict["kind"], verdict["verdict"]) == ("u1", "area", "viewed")


@embedded_only
def test_patients_are_found_without_the_zeros_that_a_spreadsheet_drops(site):
    for accession in "0041", "0042", "007", "C2-61":
        site.scan(accession)
    patients = site.write("patients.csv", "accession,patient\n41,A\n42,A\n7,A\n07,B\nC26-1,A\n")
    ran = site.export("--no-slides", "--no-tiles", "--patients", patients, "--links", site.out.with_name("links.csv"))
    patient_of = {row["accession"]: row["patient"] for row in site.table("../links.csv")}
    assert patient_of["0041"] == patient_of["0042"] and len({*patient_of.values()}) == 3
    assert "a patient of its own: 2." in ran.stdout


@embedded_only
def test_the_manuals_command(site, monkeypatch):
    site.scan("C-1")
    (command,) = to_run("export.md", "cytotriage export").arguments
    for name in "consented.csv", "patients.csv":
        site.write(name, "accession,patient\nC-1,7\n")
    (site.folder / "cytotriage-data").symlink_to(site.folder)
    monkeypatch.chdir(site.folder)
    ran = CliRunner().invoke(main, command, env={"CYTOTRIAGE_PATIENT_KEY": "lab.key"})
    assert (ran.exit_code, "1  slides" in ran.stdout) == (0, True)
    assert "Making a new key" in ran.stderr


@embedded_only
def test_refusals_leave_nothing_behind(site):
    assert "nothing to export" in site.export().stderr
    site.scan("A")
    for arguments, cause in [
        (["--patient-key", site.out / "lab.key"], "would be handed on"),
        (["--links", site.out / "links.csv"], "would be handed on"),
        (["--links", site.key], "would overwrite"),
        (["--links", site.folder / "none/links.csv"], "no folder"),
        (["--patients", site.write("patients.csv", "accession,patient\nA,\n")], "names no patient"),
        (["--cases", site.write("cases.csv", "name\nA\n")], "accession"),
    ]:
        ran = site.export(*arguments)
        assert (ran.exit_code, cause in ran.stderr, site.out.exists()) == (2, True, False)
    assert "neither empty nor an export" in site.export(out=site.folder / "store").stderr
    (site.out / ".unfinished").mkdir(parents=True)
    with FileLock(site.out / ".unfinished/lock"):
        assert "Another export" in site.export().stderr


@embedded_only
def test_a_released_export_keeps_its_pseudonyms_and_is_brought_up_to_date(site):
    sample = json.loads(RELEASED.read_text())
    site.key.write_text(sample["secret"])
    names, case, scan = (
        Pseudonyms(PatientKey.at(site.key), {"C26-2": "MRN-007"}),
        Case(accession="C26-1"),
        Scan(id="ab" * 16),
    )
    assert sample["pseudonyms"] == [
        *(names.slide(case, scan), names.case(case), names.patient(Case(accession="C26-2"))),
        *(names.reader("reviewer"), names.scanner("s360"), names.plate("cd" * 32)),
    ]
    assert all(COLUMNS[table][: len(columns)] == columns for table, columns in sample["columns"].items())
    site.out.mkdir()
    (site.out / "export.json").write_text(json.dumps(sample["export.json"]))
    site.scan("C26-1")
    assert site.export("--no-slides").exit_code == 0
    assert site.table("cases.csv")[0]["case"] == sample["pseudonyms"][1]


@pytest.mark.parametrize("text", ["", "16", "HPV 16, 18/45", "hrHPV positive (non-16/18)", "Other high-risk types"])
def test_genotypes_are_kept(text):
    assert genotypes_or_withheld(text) == text


@pytest.mark.parametrize("text", ["16, Mrs Doe", "16/11/58", "1618", "16 18 2026", "=16", "other" * 39 + "x"])
def test_other_text_among_genotypes_is_withheld(text):
    assert genotypes_or_withheld(text) == "withheld"
