"""`run methylation` beside the API, as an ingress puts them at one address."""

import requests

from tests.apps.api.lab import METHODS
from tests.apps.api.plates import export, named, write_models
from tests.apps.dashboard.lab import Client
from tests.stack.cluster import Stack


def test_a_browsers_session_reaches_both_and_the_service_tells_of_its_work(tmp_path):
    with Stack(tmp_path / "stack") as stack:
        api = stack.add("api")
        service = stack.add("methylation", "--public-url", api.url, "--methylation-models", write_models(tmp_path))
        stack.command("access", "set", "reviewer-1", "--role=reviewer")
        link = stack.command("access", "link", "reviewer-1", "--url", api.url).stdout.split()[0]
        stack.wait_ready()
        statuses = [requests.post(service.url + METHODS["ListModels"].path), requests.get(f"{service.url}/healthz")]
        assert [reply.status_code for reply in statuses] == [401, 200]
        browser, text = Client(link), export({"QZ77-1": "positive"})
        browser.url = service.url
        plate_id = browser.call("MethylationService/UploadPlate", file=named(text, "QZ77.txt"))["plate_id"]
        browser.call("MethylationService/AttachPlate", plate_id=plate_id, self_collected=["QZ77-1"])
        browser.url = api.url
        (case,) = browser.call("CaseService/ListCases")["cases"]
        assert (case["status"], case["methylation_call"]) == ("to_read", "positive")
        assert service.metric("cytotriage_methylation_samples_total", model="Test panel", call="positive") == 1
        assert service.metric("cytotriage_methylation_plates_total", status="passed") == 1
        assert service.metric("cytotriage_api_seconds_count", method="AttachPlate", code="ok") == 1
        assert (service.stop(), "QZ77" in "".join(service.lines)) == (0, False)
