"""`preprocess` and `cell-types`, as a user runs them."""

import csv
import gzip
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cytotriage.cli import main
from cytotriage.common.errors import RefusedError
from cytotriage.methylation.arrays.beta_tables.betas import read_betas, write_betas
from cytotriage.methylation.arrays.manifest import read_manifest
from cytotriage.methylation.arrays.preprocessing import PreprocessingPlan, preprocess
from cytotriage.methylation.arrays.sample_sheet import read_sample_sheet
from cytotriage.methylation.measurements import Measurements
from tests.manual.pages import to_run
from tests.manual.terminal import Terminal
from tests.methylation.simulated_arrays import Platform

PLATFORM = Platform()
FIRST = "200000000001_R01C01"
IDATS = "preprocess idats --manifest manifest.csv --sample-sheet sheet.csv --out clean"
FAULTS = {3: {"brightness": 700}, 4: {"dark": range(500, 1000)}} | {at: {"dark": [77]} for at in (0, 1, 2)}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    truth = PLATFORM.write_cohort(folder, 22, FAULTS)
    cpgs, random = PLATFORM.names[100:400], np.random.default_rng(0)
    mixture = truth.mean(axis=0)[100:400]
    contrast = np.minimum(mixture, 1 - mixture) * random.uniform(-1, 1, 300)
    profiles = np.stack([mixture + contrast, random.random(300), mixture - contrast])
    write_betas(Measurements(["Epi", "Fib", "IC"], cpgs, profiles, "beta"), folder / "reference.csv")
    write_betas(Measurements(["B", "NK"], cpgs, profiles[1:], "beta"), folder / "subtypes.csv")
    (folder / "snps.txt").write_text("cg00000050\ncg00000051_TC21\ncg00000030\n")
    return folder, truth


@pytest.fixture
def here(cohort, tmp_path, monkeypatch):
    shutil.copytree(cohort[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(command, exit_code=0):
    result = CliRunner().invoke(main, ["methylation", *shlex.split(command)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def plan(**changes):
    return PreprocessingPlan(read_manifest(Path("manifest.csv")), read_sample_sheet(Path("sheet.csv")), **changes)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@pytest.mark.slow
def test_idat_files_become_the_true_betas_and_a_report(here, cohort):
    edit("sheet.csv", "S3,", "=<b>S3,")
    found = json.loads(run(f"{IDATS} --across-samples --exclude snps.txt --reference reference.csv --json").stdout)
    left_out = {each["sample"]: each["reasons"][0]["code"] for each in found["samples"] if not each["kept"]}
    assert left_out == {"=<b>S3": "low_intensity", "S4": "failed_probes"}
    assert [each["probes"] for each in found["probes"]["removed"]] == [2, 5, 2, 1]
    p_values = {each["variable"]: each["p_values"][0] for each in found["associations"]}
    assert p_values["Sample_Plate"] < 0.001 < 0.05 < p_values["age"]
    assert "Immune fraction" in p_values

    betas = read_betas("clean/betas.parquet")
    assert betas.values.shape == (20, 2980) == (20, found["probes"]["kept"])
    truth = cohort[1][np.ix_([int(each[1:]) for each in betas.samples], [int(each[2:]) for each in betas.markers])]
    assert found["missing_values"] > 0
    assert np.abs(betas.values - truth).mean() < 0.015
    page = Path("clean/quality-report.html").read_text()
    assert (page.count("<svg"), "=&lt;b&gt;S3" in page, "<b>S3" in page) == (2, True, False)
    rows = list(csv.DictReader(Path("clean/sample-quality.csv").read_text("utf-8-sig").splitlines()))
    assert [rows[3][name] for name in ("sample", "kept", "reasons")] == ["'=<b>S3", "False", "low_intensity"]


@pytest.mark.slow
def test_the_manuals_commands_run(here):
    for ours, theirs in ("reference.csv", "centEpiFibIC.m.rda"), ("subtypes.csv", "centBloodSub.m.rda"):
        shutil.copy(ours, theirs)
    Terminal(here).run(to_run("methylation-arrays.md", "cell-types"))
    Terminal(here).run(to_run("methylation-arrays.md", "--across-samples"))
    fractions = next(csv.DictReader(Path("fractions.csv").read_text("utf-8-sig").splitlines()))
    assert float(fractions["Epi"]) == pytest.approx(0.5, abs=0.15)
    assert sum(float(fractions[name]) for name in ("Epi", "Fib", "B", "NK")) == pytest.approx(1, abs=1e-5)


def test_by_default_a_sample_does_not_depend_on_its_batch(here):
    together = preprocess(Path("idats"), plan()).betas
    Path("one").mkdir()
    for path in Path("idats").glob(f"{FIRST}*"):
        Path("one", f"GSM1_{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    Path("sheet.csv").write_text("Sample_Name;Slide;Array\nS0;200000000001;r01c01\n")
    alone = preprocess(Path("one"), plan()).betas
    assert np.isnan(alone.of(["cg00000077"])).all()
    np.testing.assert_array_equal(alone.values[0], together.values[0])


@pytest.mark.slow
def test_a_sample_with_bad_files_is_left_out_and_the_rest_are_written(here):
    green, red = (sorted(Path("idats").glob(f"*_{colour}.idat")) for colour in ("Grn", "Red"))
    green[5].write_bytes(green[5].read_bytes()[:9000])
    shutil.copy(red[0], red[6])
    shutil.copy(green[7], red[7])
    swapped = green[8].read_bytes(), red[8].read_bytes()
    red[8].write_bytes(swapped[0])
    green[8].write_bytes(swapped[1])
    printed = run(f"{IDATS} --format csv", exit_code=2).stdout
    for sample, cause in {5: "cut short", 6: "different arrays", 7: "the same colour", 8: "swapped"}.items():
        assert re.search(rf"^S{sample} .*{cause}", printed, re.M)
    assert len(read_betas("clean/betas.csv").samples) == 16


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: Path(f"idats/{FIRST}_Red.idat").unlink(), f"no file '{FIRST}_Red.idat'"),
        (lambda: shutil.copytree("idats", "idats/again"), "more than one file"),
        (lambda: edit("sheet.csv", "200000000001", "2E+11"), "lost digits to a spreadsheet"),
        (lambda: edit("sheet.csv", "R02C01", ""), "'S1' has no Sentrix_ID"),
        (lambda: edit("sheet.csv", "R02C01", "R01C01"), "more than one row has the array"),
        (lambda: edit("manifest.csv", ",0010", ",0020"), "manifest of another array"),
        (lambda: edit("manifest.csv", "NEGATIVE", "OTHER"), "--controls"),
        (lambda: edit("manifest.csv", ",I,Red", ",I,"), "no colour"),
        (lambda: edit("manifest.csv", "AddressB_ID", "Other"), "no header with"),
        (lambda: Path("snps.txt").write_text("TP53\n"), "names no probe"),
        (lambda: shutil.copy("manifest.csv", "snps.txt"), "no probe is left"),
    ],
)
def test_a_refusal_names_its_cause_and_spares_the_earlier_result(here, change, cause):
    Path("clean").mkdir()
    Path("clean/betas.parquet").write_text("earlier")
    change()
    assert cause in run(f"{IDATS} --exclude snps.txt --no-bmiq", exit_code=2).stderr
    assert [path.read_text() for path in Path("clean").iterdir()] == ["earlier"]


def test_an_input_is_never_replaced(here):
    for name in "betas.csv", "a.csv":
        Path(name).write_text("cpg,A\ncg00000001,0.5\n")
    assert "one of the inputs" in run("preprocess betas.csv --out . --format csv", exit_code=2).stderr
    assert "one of the inputs" in run("cell-types a.csv --reference reference.csv --out a.csv", exit_code=2).stderr


def test_a_beta_table_is_judged_by_what_other_samples_have(here, cohort):
    values = cohort[1][:12, :2990].copy()
    values[:, 2000:], values[0, :300], values[1] = np.nan, np.nan, np.linspace(0.9, 0.99, 2990)
    values[1, 2000:] = np.nan
    write_betas(Measurements([f"S{at}" for at in range(12)], PLATFORM.names[:2990], values, "beta"), "betas.csv")
    assert "give --across-samples" in run("preprocess betas.csv --out clean", exit_code=2).stdout
    found = preprocess(Path("betas.csv"), plan(each_alone=False))
    assert [[each.code for each in sample.reasons] for sample in found.quality[:3]] == [
        ["failed_probes"],
        ["bmiq_failed"],
        [],
    ]
    assert found.betas.values.shape == (10, 1993)
    edit("sheet.csv", "S2,", "T2,")
    with pytest.raises(RefusedError, match="lacks 1 of the table's samples, such as 'S2'"):
        preprocess(Path("betas.csv"), plan())


def test_a_sample_with_few_of_the_references_cpgs_gets_no_fractions(here, cohort):
    values = cohort[1][:2, :2990].copy()
    values[1, :300] = np.nan
    write_betas(Measurements(["good", "sparse"], PLATFORM.names[:2990], values, "beta"), "betas.csv")
    result = run("cell-types betas.csv --reference reference.csv --json", exit_code=2)
    found = json.loads(result.stdout)
    assert (list(found["fractions"]), list(found["fractions"]["good"])) == (["good"], ["Epi", "Fib", "IC"])
    assert "33% of a reference's CpGs" in found["refused"]["sparse"]
    assert "no fractions for sparse" in result.stderr


def test_the_real_pair_and_sheet_are_preprocessed(shared_data, tmp_path):
    folder = shared_data / "methylation/arrays"
    sheet = read_sample_sheet(folder / "Illumina_SampleSheet.csv")
    assert (len(sheet.samples), sheet.samples[0], sheet.arrays[0]) == (6, "GroupA_3", "5723646052_R02C02")
    options = f"--manifest {folder}/hm27_manifest.csv.gz --controls {folder}/hm27_controls.csv --out {tmp_path}"
    # This array mostly measures unmethylated promoters, so its methylated median is low.
    assert "9.48, under 9.5" in run(f"preprocess {folder} {options}", exit_code=2).stdout
    assert not (tmp_path / "betas.parquet").exists()
    run(f"preprocess {folder} {options} --min-intensity 9 --across-samples")
    found = read_betas(tmp_path / "betas.parquet")
    raw = read_betas(folder / "4207113116_A_raw_beta.csv.gz").of(found.markers)
    assert len(found.markers) > 27_000
    assert np.corrcoef(found.values, raw)[0, 1] > 0.99
