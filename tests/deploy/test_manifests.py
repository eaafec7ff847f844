"""The overlays before a real API server. The `sites` fixture is `tofu test`, whose output completes those for GKE."""

import base64
import copy
import json
import os
import re
import subprocess
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from benchmarks.capacity import read_measurements
from cytotriage.cases.db.case_tables import Queue
from cytotriage.cli.run import run as run_command
from tests.deploy.servers import ApiServer, Etcd
from tests.deploy.site import generic_overlay
from tests.deploy.tools import REPOSITORY, TOOLS, run
from tests.manual.pages import blocks, to_run

# Of groups that GKE and KEDA add. No validator of the last is published, so only its references are checked.
VALIDATED_GROUPS = "gateway.networking.k8s.io", "keda.sh", "networking.gke.io"
CUSTOM_GROUPS = *VALIDATED_GROUPS, "monitoring.googleapis.com"


def definition_of(api_version, kind):
    """Of any content. `schema_faults` checks that."""
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def schema_faults(objects):
    script = (Path(__file__).parent / "validate.mjs").read_text()
    custom = json.dumps([each for each in objects if each["apiVersion"].startswith(VALIDATED_GROUPS)])
    return run("node", "--input-type=module", "--eval", script, input=custom, cwd=TOOLS / "schemas").stdout


@pytest.fixture(scope="module")
def api_server(sites, tmp_path_factory):
    folder, objects = tmp_path_factory.mktemp("kubernetes"), sites["cpu"].objects
    kinds = {(each["apiVersion"], each["kind"]) for each in objects if each["apiVersion"].startswith(CUSTOM_GROUPS)}
    with (
        Etcd(folder / "etcd") as etcd,
        ApiServer(folder / "api", etcd, sites["cpu"].outputs["kubectl_context"]) as server,
    ):
        definitions = [definition_of(*kind) for kind in kinds]
        server.kubectl("apply", "-f-", input=as_list([*definitions, *sites["cpu"].named("Namespace").values()]))
        server.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
        yield server


def test_tofu_accepts_the_configuration(tofu):
    tofu.run("fmt", "-check", "-diff", ".", "tests")
    diagnostics = json.loads(tofu.run("validate", "-json").stdout)["diagnostics"]
    assert [each for each in diagnostics if "development overrides" not in each["summary"]] == []


def test_the_manuals_example_gives_a_plan(tofu):
    example = next(each.text for each in blocks("deploy.md") if each.language == "hcl")
    mocks = (REPOSITORY / "infra/tests/infra.tftest.hcl").read_text().partition("\nvariables")[0]
    (tofu.folder / "infra/manual").mkdir()
    plan = 'run "example" {\n  command = plan\n}\n'
    (tofu.folder / "infra/manual/a.tftest.hcl").write_text(f"{mocks}\nvariables {{\n{example}}}\n\n{plan}")
    assert "1 passed" in tofu.run("test", "-test-directory=manual", "-no-color").stdout


def test_the_api_server_accepts_each_overlay_without_a_warning(api_server, tofu, site, tmp_path):
    """By the script of `make deploy`, and one after the other, as when a laboratory adds GPUs."""
    for name in "kubectl_context", "kustomization":
        (tmp_path / name).write_text(site.outputs[name])
    (tmp_path / "tofu").write_text(f'#!/bin/sh\ncat "{tmp_path}/$4"\n')  # `tofu test` leaves no state to ask
    (tmp_path / "tofu").chmod(0o755)
    env = os.environ | api_server.env | {"PATH": f"{tmp_path}:{TOOLS / 'bin'}:{os.defpath}"}
    command = tofu.folder / "k8s/apply.sh", "--warnings-as-errors", "--validate=strict"
    applied = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (applied.returncode, applied.stderr) == (0, "")
    assert not list(tofu.folder.glob("k8s/site.*"))
    assert applied.stdout.count("serverside-applied") == len(site.objects)
    assert schema_faults(site.objects) == ""


@pytest.mark.parametrize("components", [[], ["shared-folder"]], ids=["s3", "shared-folder"])
def test_the_api_server_accepts_the_generic_overlay_which_needs_no_extension(api_server, tmp_path, components):
    """By the manual's commands. The second run is an upgrade of the first."""
    overlay = generic_overlay(tmp_path, *components)
    assert not re.search("google|gke|gmp-", overlay.yaml, re.IGNORECASE)
    assert not [each for each in overlay.objects if each["apiVersion"].startswith(CUSTOM_GROUPS)]
    config = json.loads(Path(api_server.env["KUBECONFIG"]).read_text())
    (tmp_path / "config").write_text(json.dumps(config | {"current-context": config["contexts"][0]["name"]}))
    env = api_server.env | {"KUBECONFIG": str(tmp_path / "config")}
    for statement in to_run("deploy.md", "--kustomize").statements:
        done = run(*statement.split(), "--warnings-as-errors", env=env, cwd=tmp_path)
    assert (done.stdout.count("serverside-applied"), done.stderr) == (len(overlay.objects), "")


def test_those_checks_catch_a_privilege_and_a_slip_of_the_pen(api_server, sites):
    tiler, scaler = (copy.deepcopy(sites["cpu"].named(kind)["tiler"]) for kind in ("Deployment", "ScaledObject"))
    tiler["metadata"]["name"] = "another"
    container = tiler["spec"]["template"]["spec"]["containers"][0]
    for slip, fault in ({"securityContext": {}}, "violate PodSecurity"), ({"arg": []}, "unknown field"):
        container |= slip
        done = api_server.kubectl("create", "--dry-run=server", "-f-", input=json.dumps(tiler), check=False)
        assert done.returncode and fault in done.stderr
    scaler["spec"] |= {"minReplicas": 0, "maxReplicaCount": "many"}
    assert re.search("maxReplicaCount must be integer.*minReplicas is unknown", schema_faults([scaler]), re.DOTALL)


def test_every_service_has_a_locked_down_pod_and_an_identity_of_its_own(site):
    services = set(run_command.params[0].type.choices)
    assert site.pods.keys() == services | {"migrate", "expire"}
    assert len({site.identity(name) for name in services} - {None}) == len(services)
    for name, pod in site.pods.items():
        [container] = pod["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["image"].startswith(site.outputs["registry"])
        assert "GOOGLE_APPLICATION_CREDENTIALS" not in site.environment(name)
        assert f"USER {pod['securityContext']['runAsUser']}:" in (REPOSITORY / "Dockerfile").read_text()


def test_settings_arrive_as_typed_and_secrets_only_where_they_are_needed(sites):
    site = sites["cpu"]

    def holders(variable):
        return {name for name in site.pods if variable in site.environment(name)}

    assert holders("CYTOTRIAGE_OIDC_CLIENT_SECRET") == holders("CYTOTRIAGE_IAP_AUDIENCE") == {"api", "methylation"}
    assert holders("CYTOTRIAGE_HL7_ORDERS") == {"api"}
    assert site.environment("api")["CYTOTRIAGE_OIDC_CLIENT_SECRET"] == "\"a='b'\""
    assert site.environment("api")["CYTOTRIAGE_ACCESSION_PATTERN"] == r"^C\d\d-\d+"


def test_the_apis_files_arrive_byte_for_byte(sites):
    site = sites["cpu"]
    [name] = (each["secret"]["secretName"] for each in site.pods["api"]["volumes"] if each["name"] == "lab")
    files = {key: base64.b64decode(value) for key, value in site.named("Secret")[name]["data"].items()}
    assert files == {each: (REPOSITORY / "infra/tests" / each).read_bytes() for each in ("hl7.toml", "logo.png")}
    assert name not in sites["gpu"].named("Secret")  # other files give another name, which restarts the pods


def test_memory_covers_what_was_measured(site):
    for name, peak_mib in read_measurements().peak_mib.items():
        resources = site.pods[name]["containers"][0]["resources"]
        request, limit = (
            int(text[:-2]) * {"Mi": 1, "Gi": 1024}[text[-2:]]
            for text in (resources["requests"]["memory"], resources["limits"]["memory"])
        )
        assert request >= peak_mib and limit >= 2 * peak_mib, name


def test_each_queue_is_scaled_and_gpus_go_down_to_none_on_a_pool_that_exists(sites):
    scalers, pod = sites["gpu"].named("ScaledObject"), sites["gpu"].pods["inference"]
    assert {each["spec"]["scaleTargetRef"]["name"] for each in scalers.values()} == set(Queue)
    assert not any("replicas" in sites["gpu"].named("Deployment")[queue]["spec"] for queue in Queue)
    assert scalers["inference"]["spec"]["minReplicaCount"] == 0
    pools = {pool["name"]: pool["node_config"][0] for pool in sites["gpu"].resources("google_container_node_pool")}
    assert pod["nodeSelector"] == {
        "cloud.google.com/gke-accelerator": pools["gpu"]["guest_accelerator"][0]["type"],
        "cloud.google.com/gke-spot": json.dumps(pools["gpu"]["spot"]),
    }
    for pool, its_pod in ("gpu", pod), ("spot", sites["gpu"].pods["tiler"]):
        assert pools[pool]["taint"][0]["key"] in [each["key"] for each in its_pod["tolerations"]]
    assert pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == 1


def test_the_gateway_names_what_infra_makes(site):
    def made(kind):
        return [each["name"] for each in site.resources(f"google_{kind}")]

    [gateway], [policy] = site.named("Gateway").values(), site.named("GCPGatewayPolicy").values()
    assert [each["protocol"] for each in gateway["spec"]["listeners"]] == ["HTTPS"]
    assert gateway["spec"]["addresses"][0]["value"] in made("compute_global_address")
    assert gateway["metadata"]["annotations"]["networking.gke.io/certmap"] in made(
        "certificate_manager_certificate_map"
    )
    assert policy["spec"]["default"]["sslPolicy"] in made("compute_ssl_policy")
    guards = {each["spec"]["targetRef"]["name"]: each["spec"] for each in site.named("GCPBackendPolicy").values()}
    for rule in site.named("HTTPRoute")["web"]["spec"]["rules"]:
        assert guards[rule["backendRefs"][0]["name"]]["default"]["securityPolicy"] in made("compute_security_policy")


def test_a_web_pod_outlasts_the_load_balancers_draining(site):
    for name, policy in site.named("GCPBackendPolicy").items():
        pod = site.named("Deployment")[name]["spec"]["template"]["spec"]
        draining_s = policy["spec"]["default"]["connectionDraining"]["drainingTimeoutSec"]
        waiting_s = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
        assert 0 < draining_s < waiting_s < pod["terminationGracePeriodSeconds"] - 14


def test_network_policies_let_through_what_the_settings_name(sites):
    site = sites["cpu"]
    policies = {name: each["spec"] for name, each in site.named("NetworkPolicy").items()}

    def passes(rule, side, address, port):
        networks = [ip_network(peer["ipBlock"]["cidr"]) for peer in rule[side]]
        return {"port": port} in rule["ports"] and any(ip_address(address) in each for each in networks)

    for url in map(urlsplit, (site.environment("tiler")[f"CYTOTRIAGE_{x}_URL"] for x in ("DATABASE", "REDIS"))):
        assert passes(policies["databases"]["egress"][0], "to", url.hostname, url.port)
    [record] = (each for each in site.resources("google_dns_record_set") if each["type"] == "A")
    assert all(passes(policies["google-apis"]["egress"][1], "to", address, 443) for address in record["rrdatas"])
    orders = urlsplit(site.environment("api")["CYTOTRIAGE_HL7_ORDERS"])
    assert passes(policies["lis"]["ingress"][0], "from", "192.168.5.7", orders.port)
    assert site.named("Service")["lis"]["spec"]["loadBalancerIP"] == site.outputs["lis_address"]
    ports = {each["name"]: each["containerPort"] for each in site.pods["api"]["containers"][0]["ports"]}
    assert policies["web"]["ingress"][0]["ports"] == [{"port": ports["web"]}]
    assert policies["dns-and-metrics-only"]["ingress"][0]["ports"] == [{"port": ports["metrics"]}]
    assert "lis" not in sites["gpu"].named("Service")
