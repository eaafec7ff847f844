import json
import logging
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import tifffile
from click.testing import CliRunner

import cytotriage
from cytotriage.cli import main
from tests import planting
from tests.conftest import REPOSITORY
from tests.slides import builders


def run(*arguments, **environment):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], env=environment, catch_exceptions=False)


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_name_that_the_outputs_encoding_lacks_is_escaped(tmp_path):
    """As when the output goes to a file on Windows."""
    builders.ndpi(tmp_path / "Łódź.ndpi", builders.picture(512, 512))
    done = CliRunner(charset="cp1252").invoke(main, ["upload", str(tmp_path), "--dry-run"], catch_exceptions=False)
    assert done.stdout.startswith("\\u0141ód\\u017a.ndpi: ")


@pytest.fixture
def no_mpp(tmp_path):
    tifffile.imwrite(tmp_path / "no-mpp.tif", planting.planes([planting.cell(500, 500)])[0], tile=(256, 256))
    return tmp_path / "no-mpp.tif"


def test_bad_files_get_named_reasons_and_do_not_stop_the_batch(small_positive, no_mpp, tmp_path):
    whole = small_positive[0].read_bytes()
    (tmp_path / "cut.ndpi").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.svs").touch()
    (tmp_path / "foreign.tif").write_text("not an image")
    builders.set_tag(shutil.copy(no_mpp, tmp_path / "huge.tif"), 256, 2**31)
    (tmp_path / "whole.NDPI").write_bytes(whole)
    result = run("analyze", tmp_path, tmp_path / "absent.ndpi", "--json")
    assert result.exit_code == 2
    assert [line.get("call") or line["error"]["reason"] for line in lines(result)] == [
        "truncated",
        "empty_file",
        "not_a_slide",
        "too_large",
        "missing_mpp",
        "positive",
        "not_found",
    ]
    assert all(line["file"] in line["error"]["message"] for line in lines(result) if "error" in line)


def test_a_missing_pixel_size_names_the_option_that_cures_it(no_mpp):
    assert "--mpp" in run("analyze", no_mpp).stdout
    for result in (
        run("analyze", no_mpp, "--json", "--mpp", 0.46),
        run("analyze", no_mpp, "--json", CYTOTRIAGE_MPP=".46"),
    ):
        assert (result.exit_code, lines(result)[0]["ds_cells"]) == (0, 1)


def test_a_crash_on_one_slide_is_a_failure_and_the_next_still_runs(small_positive, no_mpp, monkeypatch):
    from cytotriage.launch import analyze

    def open_slide(path, mpp, real=analyze.open_slide):
        return 1 / 0 if path == no_mpp else real(path, mpp=mpp)

    monkeypatch.setattr(analyze, "open_slide", open_slide)
    result = run("analyze", no_mpp, small_positive[0], "--json")
    assert result.exit_code == 1
    assert [line.get("call") or line["error"]["reason"] for line in lines(result)] == ["failed", "positive"]


@pytest.mark.parametrize("option", ["--model", "--out"])
def test_a_bad_model_or_folder_is_refused_before_any_work(small_positive, no_mpp, option):
    result = run("analyze", small_positive[0], option, no_mpp)
    assert (result.exit_code, result.stdout) == (2, "")
    assert str(no_mpp) in result.stderr


def test_a_name_cannot_steer_the_terminal(small_positive, tmp_path):
    shutil.copy(small_positive[0], tmp_path / os.fsdecode(b"a\x1b[2J\nb\xff.ndpi"))
    result = run("analyze", tmp_path, "--out", tmp_path / "out")
    assert r"a\x1b[2J\nb\udcff.ndpi: POSITIVE" in result.stdout
    assert len(list((tmp_path / "out").glob("*.html"))) == 1


def test_a_slides_identity_reaches_no_log_and_no_result(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    path = builders.ndpi(tmp_path / "MARKER.ndpi", *planting.planes([]), mpp=0.46, reference="MARKER")
    builders.cut(shutil.copy(path, tmp_path / "MARKER-cut.ndpi"), 5000)
    outcomes = list(cytotriage.analyze_batch(tmp_path))
    assert caplog.text
    assert "MARKER" not in caplog.text + str(outcomes[0].error) + json.dumps(outcomes[1].result.to_json())


def test_simulate_passes_its_options_on(tmp_path):
    result = run("simulate", tmp_path / "s.svs", "--diameter-mm", 0.6, "--cells", 40, "--ds-cells", 3, "--mpp", 0.25)
    assert "squamous cells, and 3 dual-stained cells" in result.stdout
    assert lines(run("analyze", tmp_path, "--json"))[0]["mpp"] == 0.25
    assert run("simulate", tmp_path / "s.png").exit_code == 2


def test_the_demo_calls_each_of_its_slides_as_it_was_made(tmp_path):
    result = run("demo", "--out", tmp_path)
    for expected in (
        "many-ds-cells.ndpi: POSITIVE\n",
        "one-weak-ds-cell.svs: POSITIVE (borderline)\n",
        "no-ds-cells.ndpi: NEGATIVE\n",
        "scant.ndpi: UNSATISFACTORY\n",
        "red-stain-failed.ndpi: UNSATISFACTORY\n",
        "No real dual-stain slide",
    ):
        assert expected in result.stdout
    assert (result.exit_code, len(list(tmp_path.glob("reports/*.html")))) == (0, 5)


def run_python(code, *arguments, **options):
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], text=True, capture_output=True, check=True, **options
    )


def test_help_loads_no_numerical_library():
    code = "import sys; from cytotriage.cli import main; [*main.commands.values()]; print('numpy' in sys.modules)"
    assert run_python(code).stdout == "False\n"


def test_a_command_does_not_load_the_others_and_each_is_listed_by_its_own_name():
    code = "import sys, cytotriage.cli as c; c.main.commands['analyze']; print('cytotriage.cli.serve' in sys.modules)"
    assert run_python(code).stdout == "False\n"
    assert [command.name for command in main.commands.values()] == [*main.commands]


def test_the_wheel_alone_analyses_a_slide_without_tensorflow_or_telemetry(small_positive, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    described = {path.name for path in REPOSITORY.glob("proto/cytotriage/v1/*")} | {"openapi.json"}
    assert described <= {path.name for path in (tmp_path / "site/cytotriage/v1").iterdir()}
    (tmp_path / "home").mkdir()
    code = (
        "import sys, cytotriage; (outcome,) = cytotriage.analyze_batch(sys.argv[1], out='out');"
        "print(cytotriage.__file__, outcome.result.call, 'tensorflow' in sys.modules)"
    )
    environment = {"PYTHONPATH": str(tmp_path / "site"), "HOME": str(tmp_path / "home")}
    printed = run_python(code, small_positive[0], cwd=tmp_path, env=environment).stdout
    assert printed.split() == [str(tmp_path / "site/cytotriage/__init__.py"), "positive", "False"]
    # With its telemetry on, ONNX Runtime keeps a device identifier in the home folder.
    assert list((tmp_path / "home").iterdir()) == []


def test_a_pixel_size_that_contradicts_the_file_is_pointed_out(small_positive):
    assert "although the file states 0.46" in run("analyze", small_positive[0], "--mpp", 0.25).stdout


def test_a_report_that_cannot_be_written_loses_no_result(small_positive, no_mpp, tmp_path):
    (tmp_path / ".slide.ndpi.html.part").mkdir()
    (tmp_path / "other.result.json").write_text('{"format_version": 1, "file": "x"}')
    result = run("analyze", small_positive[0], no_mpp, "--json", "--out", tmp_path)
    assert (result.exit_code, lines(result)[0]["call"], len(lines(result))) == (1, "positive", 2)
    assert "slide.ndpi are not written" in result.stderr
