"""The containers of the overlay for any Kubernetes, started as rendered."""

import os

from cytotriage.cli.run import _SERVICES
from tests.apps.api.lab import METHODS, Client
from tests.deploy.pods import GenericPods
from tests.deploy.site import generic_overlay
from tests.stack.servers import LOOPBACK, wait_until


def test_each_pod_mounts_just_the_shared_folders_that_it_needs(tmp_path):
    site = generic_overlay(tmp_path, "shared-folder")
    needs = {name: needed for name, (_, needed) in _SERVICES.items()} | {"expire": ["bucket", "work_bucket"]}
    for name, pod in site.pods.items():
        claimed = {each["name"] for each in pod["volumes"] if "persistentVolumeClaim" in each}
        mounted = {each["mountPath"] for each in pod["containers"][0]["volumeMounts"] if each["name"] in claimed}
        wanted = [f"CYTOTRIAGE_{each.upper()}" for each in needs.get(name, ()) if each.endswith("bucket")]
        assert mounted == {site.environment(name)[each] for each in wanted}, name


def test_a_slide_goes_through_with_s3(tmp_path, s3, s3_cloud, simulated, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_ACCESS", "AWS_SECRET", "AWS_ENDPOINT"))]:
        monkeypatch.delenv(name)  # the overlay must give these
    with GenericPods(site := generic_overlay(tmp_path), tmp_path) as pods:
        pods.start_servers(s3, s3_cloud)
        migrate = pods.container("migrate", site)
        assert [name for name, value in migrate.settings.items() if ".example" in value] == ["CYTOTRIAGE_PUBLIC_URL"]
        migrate.execute(*migrate.arguments)
        for name in site.named("Deployment"):
            pods.start(name)
        pods.wait_for("readiness")
        pods.running["dispatcher"].execute("access", "set", "reader", "--role=reviewer")
        token = pods.running["dispatcher"].execute("access", "token", "reader").stdout.strip()

        def through_ingress(method):
            [rule] = site.named("Ingress")["web"]["spec"]["rules"]
            assert f"https://{rule['host']}" == migrate.settings["CYTOTRIAGE_PUBLIC_URL"]
            matching = (each for each in rule["http"]["paths"] if METHODS[method].path.startswith(each["path"]))
            backend = max(matching, key=lambda each: len(each["path"]))["backend"]["service"]
            service = site.named("Service")[backend["name"]]["spec"]
            [target] = (each["targetPort"] for each in service["ports"] if each["name"] == backend["port"]["name"])
            return Client(f"http://{LOOPBACK}:{pods.port(service['selector']['app'], target)}", "reader", token)

        assert through_ingress("ListModels").ListModels()["models"]
        reader, slide = through_ingress("ListCases"), simulated(diameter_mm=1, cells=100, ds_cells=2)[0]
        headers = {"X-File-Name": "a.ndpi", "X-Accession": "C27-1"}
        assert reader.http.put(f"{reader.url}/slides", slide.read_bytes(), headers=headers).ok
        wait_until(lambda: pods.running["aggregator"].events("scan analysed"), 180, "the result")
        assert [case["machine_call"] for case in reader.ListCases()["cases"]] == ["positive"]
    assert site.named("Ingress")["web"]["spec"]["tls"][0]["secretName"] in site.named("Secret")
