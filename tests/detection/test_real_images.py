"""Real scans, none of which is a dual stain."""

import cv2
import pytest
import tifffile

import cytotriage
from benchmarks.matching import match


def as_slide(photograph, folder):
    path = folder / f"{photograph.stem}.tif"
    tifffile.imwrite(path, cv2.imread(str(photograph), cv2.IMREAD_COLOR_RGB), tile=(256, 256))
    return path


def test_each_real_slide_is_unsatisfactory_or_refused_by_name(shared_data):
    outcomes = {
        outcome.path.name.replace("-Small-Region", "")[:20]: outcome.result.qc.preparation
        if outcome.result
        else outcome.error.reason
        for outcome in cytotriage.analyze_batch(shared_data / "slides")
        if not outcome.result or outcome.result.call == "unsatisfactory"
    }
    assert outcomes == {
        "1.2.826.0.1.3680043.": "h_and_e_or_pap",
        "test3-DAPI-2-(387).n": "fluorescence",
        "test3-TRITC_2_(560).": "fluorescence",
        "sm_image.dcm": "blank",
        "cmu-1-small-region.s": "h_and_e_or_pap",
        "tcga-cr-7395-01a-01-": "missing_mpp",
        "CMU-1.jp2.tiff": "implausible_mpp",
        "CMU-1.jpeg.tiff": "implausible_mpp",
    }


@pytest.mark.parametrize(
    "name", ["svs/tcga-cr-7395-01a-01-ts1.svs", "tiff/CMU-1-Small-Region.jpeg.tiff", "tiff/CMU-1-Small-Region.jp2.tiff"]
)
def test_given_a_pixel_size_the_refused_ones_are_seen_to_be_h_and_e(shared_data, name):
    assert cytotriage.analyze(shared_data / "slides" / name, mpp=0.499).reasons == ["not_dual_stain"]


@pytest.mark.parametrize("name", ["OS-2-ndpi.ome.tif", "OS-2-vsi.ome.tif", "Tumor_CD31_HiRes.png"])
def test_tissue_stained_with_dab_alone_has_no_dual_stained_cell(shared_data, tmp_path, name):
    (path,) = shared_data.glob(f"stains/*/{name}")
    path, mpp = (as_slide(path, tmp_path), 0.5) if path.suffix == ".png" else (path, None)
    result = cytotriage.analyze(path, mpp=mpp, check_preparation=False, exhaustive=True)
    assert result.cells == ()
    assert result.qc.brown_cells > 0
    assert "stain_unverified" in result.reasons


@pytest.mark.parametrize("mpp", [0.35, 0.5], ids="their unknown pixel size taken as {}".format)
def test_pap_fields_have_no_dual_stained_cell(shared_data, tmp_path, mpp):
    slides = [as_slide(path, tmp_path) for path in sorted((shared_data / "cytology/lbc_fields").iterdir())]
    assert len(slides) == 19
    for slide in slides:
        assert cytotriage.analyze(slide, mpp=mpp, check_preparation=False, exhaustive=True).cells == (), slide.name
        assert cytotriage.analyze(slide, mpp=mpp).call == "unsatisfactory", slide.name


def test_each_pap_field_is_recognised(shared_data, tmp_path):
    for path in (shared_data / "cytology/lbc_fields").iterdir():
        assert cytotriage.analyze(as_slide(path, tmp_path), mpp=0.5).reasons == ["not_dual_stain"], path.name


def test_restained_herlev_cells_are_found(shared_data, tmp_path):
    cells = cytotriage.load_real_cells(shared_data / "cytology/herlev")
    spec = cytotriage.SlideSpec(diameter_mm=4, ds_cells=100, scanner="hamamatsu", stain_strength=0.6, seed=7)
    truth = cytotriage.simulate(tmp_path / "herlev.ndpi", spec, real_cells=cells)
    result = cytotriage.analyze(tmp_path / "herlev.ndpi")
    found = len(match(truth.ds_cells, result.cells, spec.mpp))
    assert len(cells) == 917
    assert found >= 95
    assert result.ds_cells - found <= 3
