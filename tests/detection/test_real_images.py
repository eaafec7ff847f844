"""Real scans and photographs. None is a dual stain, unless the simulator has stained its cells."""

import cv2
import pytest
import tifffile

import cytotriage
from benchmarks.matching import match
from benchmarks.real_slides import in_haematoxylin, on_white_glass, side_by_side, write_slide
from tests.conftest import REPOSITORY

RELEASED_BUNDLE = REPOSITORY / "tests/pipeline/released/bundle-2"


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
    assert result.qc.red_nuclei == 0
    assert "stain_unverified" in result.reasons


def test_reddish_dab_nuclei_on_a_slide_with_no_red_are_only_candidates(shared_data, tmp_path):
    section = tifffile.imread(shared_data / "stains/openslide_os2/OS-2-vsi.ome.tif")
    result = cytotriage.analyze(write_slide(tmp_path / "s.tiff", side_by_side([section], 6), 0.346))
    assert (result.call, result.cells, result.qc.red_nuclei) == ("unsatisfactory", (), 0)
    assert result.candidates[0].score > 0.2  # the network alone put it over the threshold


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


def slide_of(fields, folder, recolour=on_white_glass, across=5):
    return write_slide(folder / "s.tiff", side_by_side([recolour(f.pixels) for f in fields], across), fields[0].mpp)


@pytest.mark.parametrize("recolour", [on_white_glass, lambda pixels: pixels], ids=["white glass", "as photographed"])
@pytest.mark.parametrize("source", ["HSIL_2", "HSIL_8", "NL_10", "NL_38", "scc_2"])
def test_a_pap_slide_that_is_mostly_blue_does_not_pass_for_a_dual_stain(real_fields, tmp_path, source, recolour):
    result = cytotriage.analyze(slide_of(real_fields(f"mendeley/{source}"), tmp_path, recolour))
    assert result.call == "unsatisfactory"
    assert {"not_dual_stain", "stain_unverified"} & {*result.reasons}


@pytest.mark.parametrize("model", [None, RELEASED_BUNDLE], ids=["shipped", "released"])
def test_lysed_blood_and_neutrophils_are_not_squamous_cells_with_any_bundle(real_fields, tmp_path, model):
    fields = (real_fields("mendeley/NL_10") * 3)[:36]
    result = cytotriage.analyze(slide_of(fields, tmp_path, in_haematoxylin, across=6), model=model)
    labelled = sum(cell.is_squamous for field in fields for cell in field.cells)
    assert result.qc.squamous_cells == pytest.approx(labelled, rel=0.2)


def test_a_released_bundle_gets_the_check_of_the_stains(real_fields, tmp_path):
    result = cytotriage.analyze(slide_of(real_fields("mendeley/HSIL_2"), tmp_path), model=RELEASED_BUNDLE)
    assert {"not_dual_stain", "stain_unverified"} & {*result.reasons}


@pytest.mark.parametrize("name", ["csf_carcinoma", "csf_sparse_scratches"])
def test_a_scan_of_spinal_fluid_has_no_squamous_or_dual_stained_cells(shared_data, name):
    path = shared_data / f"cytology/cytospin_scans/{name}.tiff"
    assert cytotriage.analyze(path).call == "unsatisfactory"
    unchecked = cytotriage.analyze(path, check_preparation=False)
    assert unchecked.qc.squamous_cells < 500
    assert unchecked.ds_cells <= 2


def test_red_cytoplasm_with_brown_nuclei_is_not_dual_stained(real_fields, tmp_path):
    for field in real_fields("red_cytoplasm_brown_nuclei"):
        path = write_slide(tmp_path / "s.tiff", field.pixels, field.mpp)
        assert cytotriage.analyze(path, check_preparation=False).ds_cells <= 1, field.source
        assert cytotriage.analyze(path).reasons == ["not_dual_stain"], field.source


@pytest.mark.parametrize(
    "staining",
    [
        {"scanner": "hamamatsu", "counterstain_strength": 1.5, "background_stain": 0.04},
        {"scanner": "warm", "counterstain_strength": 0.5, "red_background_stain": 0.04},
    ],
    ids=str,
)
def test_real_cells_stained_in_place_are_found_once_and_the_rest_are_counted(real_fields, tmp_path, staining):
    fields = real_fields("mendeley/NL_10", "mendeley/NL_36", "mendeley/LSIL_2", "mendeley/HSIL_2")
    spec = cytotriage.SlideSpec(diameter_mm=3.5, ds_cells=60, single_stain_fraction=0.05, **staining)
    truth = cytotriage.simulate(tmp_path / "s.ndpi", spec, real_fields=fields)
    result = cytotriage.analyze(tmp_path / "s.ndpi")
    found = len(match(truth.ds_cells, result.cells, spec.mpp))
    assert (len(truth.ds_cells), result.reasons) == (60, ["too_few_cells"])
    assert found >= 58
    assert result.ds_cells - found <= 1
    assert result.qc.squamous_cells == pytest.approx(truth.squamous_cells, rel=0.2)
