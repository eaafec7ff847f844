"""One implementation behind gRPC, JSON and the plain routes."""

import base64
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import grpc
import pytest
import simplejpeg
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from cytotriage.apps.api.services import scans
from cytotriage.v1.scans_pb2 import SubmitSlideRequest
from tests.apps.api import reference
from tests.apps.api.lab import METHODS, ApiError
from tests.pipeline.rig import assert_same_as_analyze


@pytest.fixture
def over_grpc(lab):
    def call(client, name, requests=None, **fields):
        method = METHODS[name]
        request, reply = map(GetMessageClass, (method.descriptor.input_type, method.descriptor.output_type))
        kind = channel.stream_unary if requests else channel.unary_unary
        stub = kind(method.path, request.SerializeToString, reply.FromString)
        return stub(requests or request(**fields), metadata=[("authorization", f"Bearer {client.token}")], timeout=60)

    with grpc.insecure_channel(lab.url.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]) as channel:
        yield call


def put(client, path, name, **headers):
    with path.open("rb") as file:
        return client.http.put(f"{client.url}/slides", file, headers={"X-File-Name": quote(name)} | headers)


@pytest.mark.slow
def test_a_slide_goes_from_submission_to_a_report_over_grpc(lab, over_grpc, simulated):
    path, _ = simulated(diameter_mm=5.2, ds_cells=3)
    agent, reviewer, content = lab.user("lis", "agent"), lab.user("reviewer-1"), path.read_bytes()
    chunks = [SubmitSlideRequest(chunk=content[at : at + (1 << 20)]) for at in range(0, len(content), 1 << 20)]
    first = SubmitSlideRequest(file_name="C:\\scans\\é.ndpi", accession="c1")
    scan_id = over_grpc(agent, "SubmitSlide", iter([first, *chunks])).scan_id
    shares, worker = [], lab.rig.worker()
    while not shares or worker.run_one():
        shares.append(over_grpc(agent, "GetProgress", scan_id=scan_id).progress)
    assert (shares[0], shares[-1], shares == sorted(shares), len({*shares})) == (0, 1, True, 4)

    (summary,) = over_grpc(reviewer, "ListCases", search="C1").cases
    case = over_grpc(reviewer, "GetCase", case_id=summary.id)
    options = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
    assert (MessageToDict(case, **options), case.scans[0].file) == (reviewer.case(summary.id), "é.ndpi")
    analysis_id = case.scans[0].analysis.id
    assert_same_as_analyze(reviewer.GetResult(analysis_id=analysis_id)["result"], path)
    pages = [over_grpc(reviewer, "ListCells", analysis_id=analysis_id, page_size=2, page_token=at) for at in ("", "2")]
    assert [each.above_threshold for page in pages for each in page.findings] == [True, True, True, False]
    over_grpc(reviewer, "SetVerdicts", analysis_id=analysis_id, verdicts=[{"finding_id": "c1", "verdict": "confirmed"}])
    signed = over_grpc(reviewer, "SignCase", case_id=summary.id, version=case.version, call="positive")
    assert over_grpc(agent, "GetReport", report_id=signed.report_id).report.accession == "C1"


def test_grpc_gets_its_own_codes_and_drops_no_call_of_many(lab, over_grpc):
    agent, reviewer, stranger = lab.user("lis", "agent"), lab.user("reviewer-1"), lab.user("gone")
    stranger.token = "cyt_wrong"
    for client, code in (stranger, "UNAUTHENTICATED"), (agent, "PERMISSION_DENIED"), (reviewer, "NOT_FOUND"):
        with pytest.raises(grpc.RpcError) as caught:
            over_grpc(client, "GetCase", case_id=2**32 - 1)
        assert caught.value.code().name == code
    with ThreadPoolExecutor(16) as pool:
        names = pool.map(lambda i: over_grpc((agent, reviewer)[i % 2], "GetSession").user.name, range(200))
        assert list(names) == ["lis", "reviewer-1"] * 100


def test_pictures_are_the_same_by_method_and_by_address(lab, simulated):
    path, _ = simulated(diameter_mm=1, cells=150, ds_cells=2, barcode="C26-1")
    reviewer = lab.user("reviewer-1")
    scan_id = put(reviewer, path, "a.ndpi").json()["scan_id"]
    label = reviewer.GetLabel(scan_id=scan_id)
    assert (label["barcodes"], simplejpeg.is_jpeg(base64.b64decode(label["jpeg"]))) == (["C26-1"], True)
    lab.rig.drain()
    cell = reviewer.findings(lab.case_id(scan_id))[0]
    place, images = {"x_px": cell["x_px"], "y_px": cell["y_px"]}, f"{lab.url}/images/{cell['analysis_id']}"
    crop = reviewer.http.get(f"{images}/crop.jpg", params=place).content
    assert crop == base64.b64decode(reviewer.GetCrop(analysis_id=cell["analysis_id"], **place)["jpeg"])
    pixels = simplejpeg.decode_jpeg(crop).astype(int)
    red, green, _ = pixels[len(pixels) // 2, len(pixels) // 2]
    assert red > 1.3 * green
    tile = reviewer.http.get(f"{images}/0/12/1_2.jpg").content
    assert tile == base64.b64decode(
        reviewer.GetTile(analysis_id=cell["analysis_id"], level=12, column=1, row=2)["jpeg"]
    )
    bad = ["0/99/0_0.jpg", "1/9/0_0.jpg", "0/9/x_0.jpg", "crop.jpg?side_um=NaN", "crop.jpg?size=3"]
    assert {reviewer.http.get(f"{images}/{each}").status_code for each in bad} <= {400, 404}


def test_a_dropped_slide_counts_once_and_a_bad_one_leaves_only_its_record(lab, simulated, tmp_path, monkeypatch):
    path, _ = simulated(diameter_mm=1, cells=150, ds_cells=2, barcode="C26-1")
    reviewer = lab.user("reviewer-1")
    assert put(reviewer, path, "a.ndpi").json() | {"duplicate": True} == put(reviewer, path, "a.ndpi").json()
    disputed = put(reviewer, path, "b.ndpi", **{"X-Accession": "C26-2"}).json()
    assert reviewer.GetScan(**disputed)["scan"]["conflicting_accessions"] == ["C26-1", "C26-2"]
    (half := tmp_path / "half").write_bytes(path.read_bytes()[:9000])
    assert put(reviewer, half, "<b>.ndpi").json()["message"].startswith("<b>.ndpi: The file is truncated")
    assert "file's name" in put(reviewer, path, "").json()["message"]
    monkeypatch.setattr(scans, "MAX_SLIDE_BYTES", 1000)
    assert "A slide may have" in put(reviewer, half, "c.ndpi").json()["message"]
    listed = sorted(scan["file"] for scan in reviewer.ListScans()["scans"])
    assert (listed, list(lab.rig.copies.folder.iterdir())) == (["<b>.ndpi", "a.ndpi", "b.ndpi"], [])
    with pytest.raises(ApiError, match="pixel size"):
        reviewer.RetryScan(**disputed, mpp="NaN")


def test_the_reference_page_is_that_of_proto():
    assert reference.PAGE.read_text() == reference.updated_page(), "run `make proto`"
