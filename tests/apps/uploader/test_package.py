"""The small package in infra/uploader, and the guide that installs it."""

import os
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

from imagecodecs import jpeg2k_encode
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.apps.uploader.lab import PIXELS
from tests.conftest import REPOSITORY
from tests.manual.pages import to_run
from tests.manual.terminal import Terminal
from tests.slides.builders import dicom, set_tag, tiff, tiles_of

PACKAGE = REPOSITORY / "infra/uploader"
SMALL, WHOLE = (tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (PACKAGE, REPOSITORY))


def installed_by(requirements):
    wanted = [each for each in map(Requirement, requirements) if not each.marker or each.marker.evaluate({"extra": ""})]
    return {canonicalize_name(each.name) for each in wanted}.union(
        *(installed_by(metadata.requires(each.name) or ()) for each in wanted)
    )


def test_its_wheel_checks_and_sends_each_kind_of_slide_with_only_its_own_dependencies(cloud_lab, tmp_path):
    extras = WHOLE["optional-dependencies"]
    assert set(SMALL["dependencies"]) <= {*WHOLE["dependencies"], *extras["upload"], *extras["s3"]}
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=PACKAGE, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    present = installed_by(SMALL["dependencies"]) | {"cytotriage"}
    providers = metadata.packages_distributions()
    absent = [module for module, names in providers.items() if present.isdisjoint(map(canonicalize_name, names))]
    assert {"cv2", "onnxruntime", "sqlalchemy"} <= {*absent}

    def run(*arguments):
        module, _, function = SMALL["scripts"]["cytotriage"].partition(":")
        script = f"import sys; sys.modules.update(dict.fromkeys({absent})); import {module}; {module}.{function}()"
        variables = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, "-c", script, *arguments], env=variables, text=True)

    cloud_lab.scan()
    tiles = (jpeg2k_encode(tile.copy(), codecformat="j2k", mct=False) for tile in tiles_of(PIXELS).values())
    options = {"shape": PIXELS.shape, "dtype": "uint8", "compression": "jpeg2000", "description": "Aperio |MPP = 0.25"}
    set_tag(tiff(cloud_lab.folder / "b.svs", tiles, **options), 259, 33003)  # JPEG 2000, in YCbCr
    tiff(cloud_lab.folder / "c.tif", PIXELS, compression="lzw")
    dicom(cloud_lab.folder / "d.dcm", PIXELS)
    bucket = f"--bucket={cloud_lab.store.bucket.name}"
    assert "has 4 slides" in run("doctor", bucket, "--watch", cloud_lab.folder)
    sent = run("upload", cloud_lab.folder, bucket, "--journal", cloud_lab.journal, "--once", "--quiet-s=0")
    assert sent == "Slides uploaded: 4. Left: 0.\n"


def test_the_guide(cloud_lab, tmp_path, monkeypatch):
    monkeypatch.setattr("cytotriage.runtime.logs.configure_logging", lambda _: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    cloud_lab.scan("C26-01234 rescan.ndpi", barcodes=["C26-01234/2", "REAGENT-7"])
    ours = {"/mnt/scans": str(cloud_lab.folder), "lab-slides": cloud_lab.store.bucket.name}
    terminal = Terminal(tmp_path)
    assert "accession C26-01234, whole" in terminal.run(to_run("uploader.md", "--barcode-pattern"), ours)[0]
    assert "Whole: 1" in terminal.run(to_run("uploader.md", "in a clone"), ours)[-1]
    terminal.run(to_run("uploader.md", "doctor --bucket"), ours, more={"--journal": "--once --quiet-s=0"})
    assert [manifest.scanner for manifest in cloud_lab.manifests()] == ["s360"]
