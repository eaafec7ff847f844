import json
import re
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cytotriage
from cytotriage.detection.models.bundle import SHIPPED_BUNDLE, load_bundle, read_bundle, write_bundle
from cytotriage.detection.models.card import preparation_of
from tests.conftest import REPOSITORY
from tests.detection.bundles import shipped_with


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(SHIPPED_BUNDLE, tmp_path / "bundle")


def edit_card(bundle, edit):
    stored = json.loads((bundle / "bundle.json").read_text())
    edit(stored)
    (bundle / "bundle.json").write_text(json.dumps(stored))


def test_the_shipped_bundle_is_small_and_says_what_it_has_not_seen():
    assert sum(path.stat().st_size for path in SHIPPED_BUNDLE.iterdir()) < 10_000_000
    card = load_bundle().card
    assert "No real dual-stain slide" in card.trained_on
    assert card.positive_at_cells == 1


@pytest.mark.slow
def test_cut_offs_come_from_the_bundle_and_change_its_digest(tmp_path, small_positive):
    result = cytotriage.analyze(small_positive[0], model=shipped_with(tmp_path / "strict", positive_at_cells=100))
    assert result.ds_cells > 0
    assert result.call != "positive"
    assert result.model_digest != load_bundle().digest


@pytest.mark.slow
def test_released_bundles_of_both_formats_open_and_give_the_same_cells(tmp_path, small_positive):
    released = REPOSITORY / "tests/pipeline/released"
    bundle = shutil.copytree(released / "bundle-2", tmp_path / "bundle")  # both formats held the same networks
    shutil.copy(released / "bundle-1.json", bundle / "bundle.json")
    (bundle / "bundle.sha256").unlink()
    first, second = (cytotriage.analyze(small_positive[0], model=each) for each in (bundle, released / "bundle-2"))
    assert first.model_digest == "8723a9ac295ae2ad1fb89e825d634f6ed6555a7d54db1ca22aa963f78bd4cb22"
    assert second.model_digest == "aaab968034589129cf1bc80d86fa6a3430ebe1f8cb43838113d7424b1f8f738f"
    assert (first.model, first.cells, first.call) == (second.model, second.cells, "positive")


def test_the_shipped_bundle_holds_the_log_of_a_whole_run_from_its_seed():
    first, *steps = load_bundle().contents["training.log"].decode().splitlines()
    assert first.startswith("seed 0, effort 1.0,")
    finished = [line.partition(":")[0] for line in steps if re.search(r"step (\d+) of \1,", line)]
    assert finished == ["dyes", "counter", "finder", "cell", "cell-hardships"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda bundle: (bundle / "cell.onnx").write_bytes(b"other"), "cell.onnx has changed"),
        (lambda bundle: (bundle / "cell.weights.h5").write_bytes(b"other"), "cell.weights.h5 has changed"),
        (lambda bundle: (bundle / "finder.onnx").unlink(), "finder.onnx"),
        (lambda bundle: (bundle / "bundle.sha256").unlink(), "bundle.sha256"),
        (lambda bundle: (bundle / "bundle.json").write_text("{"), "Expecting"),
        (lambda bundle: edit_card(bundle, lambda stored: stored.update(format_version=4)), "format version 4"),
        (lambda bundle: edit_card(bundle, lambda stored: stored.update(format_version=1)), "has changed"),
        (lambda bundle: edit_card(bundle, lambda stored: stored.pop("sha256")), "lacks 'sha256'"),
        (lambda bundle: edit_card(bundle, lambda stored: stored["card"].update(threshold=1.5)), "threshold"),
        (lambda bundle: edit_card(bundle, lambda stored: stored["card"].update(threshold=0.99)), "has changed"),
    ],
)
def test_a_spoilt_bundle_is_refused_with_the_cause(bundle, spoil, cause):
    spoil(bundle)
    with pytest.raises(cytotriage.RefusedError, match=cause) as refusal:
        load_bundle(bundle)
    assert refusal.value.reason == "bad_model"


@settings(suppress_health_check=[HealthCheck.too_slow], max_examples=100)
@given(st.sampled_from(sorted(load_bundle().files)), st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_any_changed_byte_is_refused(name, place, flipped_bits):
    files = load_bundle().files
    content = bytearray(files[name])
    content[int(place * len(content))] ^= flipped_bits
    with pytest.raises(cytotriage.RefusedError):
        read_bundle(lambda asked: bytes(content) if asked == name else files.get(asked, b""), "here")


def test_only_an_unlocked_bundle_is_ever_replaced(tmp_path):
    write_bundle(load_bundle(), shipped_with(tmp_path / "bundle", unlocked=True))
    with pytest.raises(cytotriage.RefusedError, match="locked model"):
        write_bundle(load_bundle(), tmp_path / "bundle")
    notes = shipped_with(tmp_path / "annotated", unlocked=True) / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(cytotriage.RefusedError, match="not a bundle's"):
        write_bundle(load_bundle(), notes.parent)
    assert notes.read_text() == "mine"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("SurePath/a.ndpi", "surepath"),
        (r"surepath\Thin_Prep 12.ndpi", "thinprep"),
        ("thinprep vs surepath/a.ndpi", "given"),
        ("a.ndpi", "given"),
    ],
)
def test_the_nearest_name_tells_the_preparation(path, expected):
    assert preparation_of(path, "given") == expected
