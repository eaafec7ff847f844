import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotriage.apps.uploader.accession import find_accessions
from cytotriage.apps.uploader.settings import UploadSettings
from cytotriage.runtime.storage.manifest import normal_accession
from cytotriage.slides import Label
from tests.apps.uploader.lab import PIXELS
from tests.slides.builders import dicom

CASE = r"C\d{2}-\d+"


@pytest.mark.parametrize(
    ("name", "barcodes", "patterns", "expected"),
    [
        ("C26-1", [], {}, []),
        ("2026-01-02", [" c26-1 "], {}, ["C26-1"]),
        ("c26-1 rescan", [], {"accession_pattern": CASE}, ["C26-1"]),
        ("C26-9/x", [], {"accession_pattern": CASE}, []),
        ("C26-1", ["c26-1"], {"accession_pattern": CASE}, ["C26-1"]),
        ("C26-1", ["C26-2"], {"accession_pattern": CASE}, ["C26-1", "C26-2"]),
        ("Doe_77", [], {"accession_pattern": r"(\w+)_(?P<accession>\d+)$"}, ["77"]),
        ("77_Doe", [], {"accession_pattern": r"(\d+)_(\w+)"}, ["77"]),
        ("Doe", [], {"accession_pattern": r"(\d+)?Doe"}, []),
        ("x", ["C26-1", "LOT 5"], {}, ["C26-1", "LOT 5"]),
        ("x", ["C26-1/2", "LOT 5"], {"barcode_pattern": CASE}, ["C26-1"]),
        ("x", ["C26-1/2", "C26-3/1"], {"barcode_pattern": CASE}, ["C26-1", "C26-3"]),
        ("x", ["\x1d" * 3], {}, []),
        ("x", ["NoRead", "0000", "???"], {}, []),
        ("C26-1", ["NO BARCODE"], {"accession_pattern": CASE}, ["C26-1"]),
        ("x", ["ABC"], {"barcode_pattern": ".+"}, ["ABC"]),
        ("C26-1", ["9" * 65], {"accession_pattern": CASE}, ["9" * 40 + "~1354738A2383", "C26-1"]),
        ("C26-1", ["C26-2\x1d17"], {"accession_pattern": CASE}, ["C26-1", "C26-2\\X1D17"]),
        ("C26-123", [], {"accession_pattern": r"C26-\d\d"}, ["C26-12", "C26-123"]),
        ("C26-123", [], {"accession_pattern": r"(C26-\d\d)\d"}, ["C26-12"]),
        ("x", [], {"label_pattern": CASE}, ["C26-8"]),
        ("x", ["C26-1"], {"label_pattern": CASE}, ["C26-1", "C26-8"]),
    ],
)
def test_sources_that_agree_give_the_accession_and_others_a_conflict(lab, name, barcodes, patterns, expected):
    lab.scan(f"{name}.ndpi", barcodes=barcodes, reference="Doe, C26-8")
    (manifest,) = lab.poll(**patterns)
    assert manifest.accession == (expected[0] if len(expected) == 1 else "")
    assert manifest.conflicting_accessions == (expected if len(expected) > 1 else [])


def test_a_made_up_container_identifier_does_not_join_unrelated_slides(lab):
    dicom(lab.folder / "a.dcm", PIXELS, ContainerIdentifier="Unknown")
    assert [manifest.accession for manifest in lab.poll()] == [""]


@given(st.text(), st.lists(st.text(), max_size=8))
def test_any_label_gives_accessions_that_a_manifest_accepts(tmp_path_factory, name, barcodes):
    root = tmp_path_factory.getbasetemp()
    settings = UploadSettings(root / "scanner", root / "journal", "s360", accession_pattern=".*")
    for accession in find_accessions(name, Label(tuple(barcodes)), settings.reading):
        assert accession
        assert accession == normal_accession(accession)


def test_text_that_changes_each_time_it_is_normalised_cannot_spoil_the_manifest(lab):
    lab.scan(barcodes=["\u0390-1"])
    assert len(lab.poll()) == 1
