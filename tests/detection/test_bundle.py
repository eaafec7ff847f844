import json
import shutil

import pytest

import cytotriage
from cytotriage.detection.bundle import SHIPPED_BUNDLE, load_bundle


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(SHIPPED_BUNDLE, tmp_path / "bundle")


def edit_card(bundle, edit):
    stored = json.loads((bundle / "bundle.json").read_text())
    edit(stored)
    (bundle / "bundle.json").write_text(json.dumps(stored))


def test_the_shipped_bundle_is_small_and_says_what_it_has_not_seen():
    assert sum(path.stat().st_size for path in SHIPPED_BUNDLE.iterdir()) < 5_000_000
    card = load_bundle().card
    assert "No real dual-stain slide" in card.trained_on
    assert card.positive_at_cells == 1


def test_cut_offs_come_from_the_bundle_and_change_its_digest(bundle, small_positive):
    edit_card(bundle, lambda stored: stored["card"].update(positive_at_cells=100))
    result = cytotriage.analyze(small_positive[0], model=bundle)
    assert result.ds_cells > 0
    assert result.call != "positive"
    assert result.model_digest != load_bundle().digest


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda bundle: (bundle / "cell.onnx").write_bytes(b"other"), "cell.onnx has changed"),
        (lambda bundle: (bundle / "finder.onnx").unlink(), "finder.onnx"),
        (lambda bundle: (bundle / "bundle.json").write_text("{"), "Expecting"),
        (lambda bundle: edit_card(bundle, lambda stored: stored.update(format_version=2)), "format version 2"),
        (lambda bundle: edit_card(bundle, lambda stored: stored.pop("sha256")), "lacks 'sha256'"),
        (lambda bundle: edit_card(bundle, lambda stored: stored["card"].update(threshold=1.5)), "threshold"),
    ],
)
def test_a_spoilt_bundle_is_refused_with_the_cause(bundle, spoil, cause):
    spoil(bundle)
    with pytest.raises(cytotriage.RefusedError, match=cause) as refusal:
        load_bundle(bundle)
    assert refusal.value.reason == "bad_model"
