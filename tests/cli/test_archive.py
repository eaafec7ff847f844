"""`analyze --out` on an archive: what is resumed, what never is, and each slide's accession."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cytotriage
from cytotriage.detection.models.bundle import seal_bundle, shipped_bundle
from cytotriage.launch import analyze, resuming
from cytotriage.slides.source import SlideBytes
from tests import planting
from tests.cli.test_cli import lines, run
from tests.reports.test_files import table
from tests.slides import builders
from tests.tables.workbooks import xlsx


@pytest.fixture(autouse=True)
def in_a_folder_whose_times_are_exact(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resuming, "CLOCK_TICK_NS", 0)


@pytest.fixture(scope="module")
def pixels():
    return planting.planes([planting.cell(300, 300)])[0][:768, :768]


@pytest.fixture
def slide(pixels, tmp_path):
    (tmp_path / "scans").mkdir()
    return builders.ndpi(tmp_path / "scans/C26-1 a.ndpi", pixels, mpp=0.46, reference="case C26-2")


def outcome(path="scans", **options):
    (only,) = cytotriage.analyze_batch(path, out="out", **options)
    assert (only.error, only.report_error) == (None, None)
    return only


def calls(out):
    return sorted((row["call"], row["is_replaced"]) for row in table(out))


def test_a_second_run_opens_no_slide_and_gives_the_same_output(slide, tmp_path, monkeypatch):
    first, rows = outcome(), table(tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(analyze, "open_slide", None)
        second = outcome()
        assert "Kept from an earlier run: 1 result" in run("analyze", "scans", "--out", "out").stdout
    assert (first.is_resumed, second.is_resumed, first.result.ds_cells) == (False, True, 1)
    assert (second.result, second.to_json(), table(tmp_path / "out")) == (first.result, first.to_json(), rows)
    assert "Kept" not in run("analyze", "scans", "--out", "out", "--force").stdout


def test_a_changed_option_model_control_or_version_is_never_resumed(slide, tmp_path, monkeypatch):
    shipped = shipped_bundle()
    (tmp_path / "model").mkdir()
    for name, content in seal_bundle(replace(shipped.card, positive_at_cells=2), shipped.contents).files.items():
        (tmp_path / "model" / name).write_bytes(content)
    changes = {"exhaustive": True, "specimen": "anal", "check_preparation": False, "mpp": 0.461, "model": "model"}
    options = {}
    for change in [{}, *({name: value} for name, value in changes.items()), {"control": shutil.copy(slide, "c.ndpi")}]:
        options |= change
        assert not outcome(**options).is_resumed, change
    assert outcome(**options).is_resumed
    del options["control"]
    assert not outcome(**options).is_resumed
    monkeypatch.setattr(analyze, "__version__", "99")
    assert not outcome(**options).is_resumed


@pytest.mark.parametrize("times", ["exact", "coarse"])
def test_one_changed_byte_is_found_although_the_size_and_time_are_kept(slide, monkeypatch, times):
    before = slide.stat()
    if times == "coarse":
        monkeypatch.setattr(resuming, "CLOCK_TICK_NS", 10**12)
        monkeypatch.setattr(resuming, "_stamp", lambda _: [1, before.st_mtime_ns, before.st_mtime_ns, 1])
    first = outcome()
    builders.overwrite(slide, slide.read_bytes().index(b"case C26-2"), b"k")
    os.utime(slide, ns=(before.st_atime_ns, before.st_mtime_ns))
    second = outcome()
    assert not second.is_resumed and second.result.slide_sha256 != first.result.slide_sha256


def test_a_restored_copy_is_recognised_by_its_checksum_once(slide, monkeypatch):
    outcome()
    shutil.copy(slide, slide.with_name("copy")).replace(slide)
    assert outcome().is_resumed
    monkeypatch.setattr(SlideBytes, "sha256", None)
    assert outcome().is_resumed


def test_a_slide_that_changed_while_it_was_read_is_analysed_again(slide, monkeypatch):
    def while_written(*arguments, real=analyze.analyze_slide):
        os.utime(slide, (1, 1))
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(analyze, "analyze_slide", while_written)
        outcome()
    assert not outcome().is_resumed


def test_a_new_file_of_a_dicom_series_counts_and_another_series_does_not(pixels, tmp_path):
    path = builders.dicom(tmp_path / "scans/full.dcm", pixels)
    outcome(path)
    builders.dicom(tmp_path / "scans/other.dcm", pixels[:128, :128], SeriesInstanceUID="1.2.4")
    assert outcome(path).is_resumed
    builders.dicom(tmp_path / "scans/half.dcm", builders.shrunk(pixels, 2), downsample=2)
    assert not outcome(path).is_resumed


def test_an_edited_result_a_lost_report_or_a_spoiled_checkpoint_is_made_again(slide, tmp_path):
    outcome()
    result, page = (tmp_path / f"out/{slide.name}{suffix}" for suffix in (".result.json", ".html"))
    (checkpoint,) = (tmp_path / "out" / resuming.CHECKPOINT_FOLDER).iterdir()
    for spoil in (
        lambda: result.write_text(json.dumps(json.loads(result.read_text()) | {"positive_tiles": 0})),
        page.unlink,
        lambda: checkpoint.write_text("[]"),
    ):
        spoil()
        assert not outcome().is_resumed
    assert [row["positive_tiles"] for row in table(tmp_path / "out")] == ["1"]


def test_a_slide_that_was_away_is_refused_and_then_resumed_without_the_refusal(slide, tmp_path):
    outcome(slide)
    slide.parent.rename("away")
    assert run("analyze", slide, "--out", "out").exit_code == 2
    assert calls(tmp_path / "out") == [("", ""), ("positive", "True")]
    (tmp_path / "away").rename("scans")
    assert outcome(slide).is_resumed
    assert calls(tmp_path / "out") == [("positive", "False")]


@pytest.mark.parametrize("how", ["as before", "from another folder", "after an earlier release", "after a move"])
def test_a_study_never_joins_the_result_of_a_replaced_slide(slide, pixels, tmp_path, monkeypatch, how):
    out, scans = tmp_path / "out", "scans"
    outcome()
    builders.ndpi(slide, np.full_like(pixels, 235), mpp=0.46)
    if how == "from another folder":
        monkeypatch.chdir(scans)
        scans = "."
    elif how == "after an earlier release":
        shutil.rmtree(out / resuming.CHECKPOINT_FOLDER)
    elif how == "after a move":
        (tmp_path / "moved").mkdir()
        _, out = (each.rename(tmp_path / "moved" / each.name) for each in (slide.parent, out))
        monkeypatch.chdir("moved")
    for _ in range(2):
        list(cytotriage.analyze_batch(scans, out=out))
        assert calls(out) == [("positive", "True"), ("unsatisfactory", "False")]
    (path := tmp_path / "y.csv").write_text("accession,y\nC26-1 a,1")
    for results in [out / "cytotriage-results.csv"], [*out.glob("*.result.json")]:
        study = cytotriage.study_accuracy(path, "y", ["call"], results=results)
        assert [*study.flow.no_result["call"]] == ["unsatisfactory"]
        assert ["1 result (1 positive)" in note.message for note in study.notes if note.code == "replaced_scans"] == [1]


def test_a_renamed_slide_replaces_its_old_name_and_a_copy_or_a_removed_slide_stays(slide, tmp_path):
    def counted_files():
        list(cytotriage.analyze_batch("scans", out="out"))
        return [Path(row["file"]).stem for row in table(tmp_path / "out") if row["is_replaced"] == "False"]

    outcome()
    renamed = slide.rename("scans/C26-8.ndpi")
    assert counted_files() == ["C26-8"]
    shutil.copy(renamed, "scans/C26-9.ndpi")
    assert counted_files() == ["C26-8", "C26-9"]
    renamed.unlink()
    assert counted_files() == ["C26-8", "C26-9"]


def test_one_relative_path_in_two_working_folders_is_two_slides(slide, pixels, tmp_path, monkeypatch):
    outcome()
    (tmp_path / "other/scans").mkdir(parents=True)
    builders.ndpi(tmp_path / "other/scans" / slide.name, np.full_like(pixels, 235), mpp=0.46)
    monkeypatch.chdir("other")
    list(cytotriage.analyze_batch("scans", out=tmp_path / "out"))
    assert calls(tmp_path / "out") == [("positive", "False"), ("unsatisfactory", "False")]


def test_a_slide_that_can_no_longer_be_read_does_not_keep_its_call(slide, tmp_path):
    outcome()
    slide.write_bytes(b"not a slide")
    assert run("analyze", slide, "--out", "out").exit_code == 2
    assert calls(tmp_path / "out") == [("", ""), ("positive", "True")]


def test_a_run_that_is_killed_leaves_no_table_with_an_outdated_result(slide, tmp_path):
    outcome()
    batch = iter(cytotriage.analyze_batch("scans", out="out", specimen="anal"))
    next(batch)
    assert not (tmp_path / "out/cytotriage-results.csv").exists()
    assert (list(batch), calls(tmp_path / "out")) == ([], [("positive", "False")])


def test_accessions_follow_the_patterns_without_a_new_analysis(slide, tmp_path):
    assert "accession" not in outcome().to_json()
    named = outcome(accession_pattern=r"^c26-\d+")
    assert (named.is_resumed, named.to_json()["accession"]) == (True, "C26-1")
    assert [row["accession"] for row in table(tmp_path / "out")] == ["C26-1"]
    assert outcome(accession_pattern=r"^C26-\d+", label_pattern=r"C26-\d+").is_resumed
    (row,) = table(tmp_path / "out")
    assert (row["accession"], row["conflicting_accessions"]) == ("", "C26-1 C26-2")


def test_a_barcode_is_read_only_on_request(simulated):
    path, _ = simulated(diameter_mm=0.5, cells=0, barcode="C26-7/2")
    assert outcome(path, accession_pattern=".+").accessions == ["SLIDE"]
    assert outcome(path, barcode_pattern=r"^C26-\d+").accessions == ["C26-7"]


def test_a_table_lists_slides_from_its_own_folder_and_a_refused_one_keeps_its_accession(slide, tmp_path):
    rows = [["Our archive"], ["Case ID", "File name"], ["p1", f".\\{slide.name}"], ["p2"], ["p3", "gone.ndpi"]]
    (tmp_path / "scans/list.xlsx").write_bytes(xlsx(hidden_rows=(), slides=rows))
    done = run("analyze", "scans", "--table", "scans/list.xlsx", "--out", "out", "--json")
    assert (done.exit_code, [line["accession"] for line in lines(done)]) == (2, ["P1", "P3"])
    found = [(row["accession"], row["call"], row["error"]) for row in table(tmp_path / "out")]
    assert found == [("P1", "positive", ""), ("P3", "", "not_found")]


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ("slide,accession\na.svs,1\na.svs,2", "--table t.csv", "line 3, column 'slide': 'a.svs' is listed twice"),
        ("slide,accession\n,1", "--table t.csv", "lists no slide"),
        ("", "a.svs --barcode-pattern (", "not a regular expression"),
        ("", "", "give --table"),
    ],
)
def test_a_bad_table_or_pattern_is_refused_before_any_work(tmp_path, rows, options, words):
    (tmp_path / "t.csv").write_text(rows)
    done = run("analyze", *options.split())
    assert (done.exit_code, done.stdout, words in done.stderr) == (2, "", True)
