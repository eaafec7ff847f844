"""Uploads of one DICOM series, in both databases."""

from cytotriage.cloud.manifest import new_id
from tests.stack.uploads import timestamp


def test_each_scan_of_a_series_is_superseded_by_its_latest(rig, tiny):
    same = {"accession": "C1", "series_sha256": "a" * 64}
    ids = {at: rig.upload(tiny, sha256=new_id() * 2, scanned_at=timestamp(at), **same) for at in (100, 300, 200)}
    assert [rig.scan(ids[at]).get("superseded_by") for at in (100, 200, 300)] == [ids[300], ids[300], None]
