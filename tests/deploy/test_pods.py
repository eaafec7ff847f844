"""The containers of the overlay, started as rendered, each with only the grants of its identity."""

import re
import shutil
import socket
from collections import defaultdict

import pytest
from connectrpc.code import Code
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select, text

from cytotriage.cases.db.case_tables import Analysis, Stage, Task, TaskState
from cytotriage.cases.db.database import Database
from cytotriage.common.calls import Call
from cytotriage.runtime.storage.bucket_store import BucketStore
from cytotriage.runtime.storage.manifest import MANIFESTS, new_id, to_json
from tests.apps.api.lab import Client
from tests.deploy.containers import new_folder
from tests.deploy.pods import GooglePods
from tests.deploy.test_monitoring import dashboard_queries, rules
from tests.stack.processes import ServiceProcess
from tests.stack.servers import LOOPBACK, wait_until
from tests.stack.uploads import manifest_of


@pytest.fixture(scope="module")
def pods(sites, small_positive, tmp_path_factory):
    with GooglePods(sites["cpu"], tmp_path_factory.mktemp("pods")) as pods, pytest.MonkeyPatch.context() as patch:
        pods.start_servers()
        # So that the metrics of trouble have samples: no event tells of these, one is refused and one lacks its file.
        patch.setenv("STORAGE_EMULATOR_HOST", pods.google.owner_url)
        for manifest in b"?", to_json(manifest_of(small_positive[0], sha256="0" * 64)):
            BucketStore(pods.site.outputs["bucket"]).create(MANIFESTS + new_id(), manifest)
        pods.google.connect_events()

        for name in pods.site.named("Deployment"):
            pods.start(name)
        pods.wait_for("startup")
        assert {(pods.probe(name, "liveness"), pods.probe(name, "readiness")) for name in pods.running} == {(200, 503)}
        job = pods.container("migrate", pods.site)
        job.execute(*job.arguments)
        pods.wait_for("readiness")
        yield pods


@pytest.fixture(scope="module")
def reviewer(pods):
    dispatcher = pods.running["dispatcher"]
    dispatcher.execute("access", "set", "reviewer-1", "--role=reviewer")
    token = dispatcher.execute("access", "token", "reviewer-1").stdout.strip()
    return Client(f"http://{LOOPBACK}:{pods.port('api', 'web')}", "reviewer-1", token)


@pytest.fixture(scope="module")
def after_a_day(pods, reviewer, small_positive, simulated):
    """Each scanner has sent a heartbeat, slides have come by both ways, a report is out, and doctor has looked."""
    shutil.copyfile(small_positive[0], new_folder(pods.folder / "s360") / "C27-1.ndpi")
    new_folder(pods.folder / "s60")
    for scanner, email in pods.site.outputs["scanners"].items():
        options = f"--bucket={pods.site.outputs['bucket']}", f"--scanner={scanner}", "--accession-pattern=.*"
        command = "upload", pods.folder / scanner, *options, f"--journal={pods.folder / scanner}.db", "--quiet-s=0.2"
        identity = pods.google.environment_of(f"serviceAccount:{email}")
        pods.enter_context(ServiceProcess(command, identity, pods.folder / f"{scanner}.log"))
    other = simulated(diameter_mm=1, cells=100, ds_cells=2)[0].read_bytes()
    assert reviewer.http.put(f"{reviewer.url}/slides", other, headers={"X-File-Name": "C27-2.ndpi"}).ok
    wait_until(lambda: len(pods.running["aggregator"].events("scan analysed")) == 2, 180, "both results")
    cases = {each["accession"]: each for each in reviewer.ListCases()["cases"]}
    assert {name: each["machine_call"] for name, each in cases.items()} == {"C27-1": "positive", "C27-2": "positive"}
    case_id = cases["C27-1"]["id"]
    assert reviewer.GetTile(analysis_id=reviewer.findings(case_id)[0]["analysis_id"], level=9)["jpeg"]
    reviewer.sign_positive(case_id)
    wait_until(lambda: pods.running["api"].events("announced"), 60, "the announcement")
    scoring = f"http://{LOOPBACK}:{pods.port('methylation', 'web')}/cytotriage.v1.MethylationService/ScoreSamples"
    sample = {"sample": "a", "values": {"EPB41L3": 5}}
    assert reviewer.http.post(scoring, json={"scale": "delta_ct", "samples": [sample]}).status_code == 200
    doctor = pods.running["dispatcher"].execute("doctor", check=False).stdout
    wait_until(lambda: 'scanner="s60"' in pods.get("dispatcher", "metrics", "/metrics")[1], 60, "the heartbeat")
    return doctor


def test_every_call_is_granted_and_every_grant_is_needed(pods, after_a_day):
    assert pods.google.denied == []
    scanners = {f"serviceAccount:{email}" for email in pods.site.outputs["scanners"].values()}
    members = {pods.site.identity(name): name for name in pods.running}
    assert {each for each in pods.google.grants if each.member in {*members, *scanners}} == pods.google.needed
    callers = {members[each.member] for each in pods.google.needed if each.member in members}
    selector = pods.site.named("NetworkPolicy")["google-apis"]["spec"]["podSelector"]
    assert set(selector["matchExpressions"][0]["values"]) == callers | {"expire"}


def test_doctor_finds_nothing_to_mend_in_what_infra_makes(after_a_day):
    grades = {subject: grade for grade, subject in re.findall(r"^(\w+) +([\w ]+):", after_a_day, re.MULTILINE)}
    assert {"model", "database", "Redis", "bucket", "work bucket", "events"} == grades.keys()
    assert not re.search(r"^(fault|warning) +(?!database)", after_a_day, re.MULTILINE), after_a_day


def test_the_gateway_sends_each_call_to_a_pod_that_serves_it_and_asks_for_a_sign_in(pods, reviewer):
    rules = pods.site.named("HTTPRoute")["web"]["spec"]["rules"]
    for path in "/cytotriage.v1.CaseService/ListCases", "/cytotriage.v1.MethylationService/ListModels":
        matching = (rule for rule in rules if path.startswith(rule["matches"][0]["path"]["value"]))
        [backend] = max(matching, key=lambda rule: len(rule["matches"][0]["path"]["value"]))["backendRefs"]
        service = pods.site.named("Service")[backend["name"]]["spec"]
        [target] = (each["targetPort"] for each in service["ports"] if each["port"] == backend["port"])
        url = f"http://{LOOPBACK}:{pods.port(service['selector']['app'], target)}{path}"
        assert reviewer.http.post(url, json={}).status_code == 200
        assert reviewer.http.post(url, json={}, headers={"Authorization": None}).status_code == 401
        check = pods.site.named("HealthCheckPolicy")[backend["name"]]["spec"]["default"]["config"]["httpHealthCheck"]
        assert pods.get(service["selector"]["app"], target, check["requestPath"])[0] == 200


def test_the_api_listens_where_the_laboratory_system_is_sent(pods):
    service = pods.site.named("Service")["lis"]["spec"]
    with socket.socket() as sender:
        assert (
            sender.connect_ex((LOOPBACK, pods.port(service["selector"]["app"], service["ports"][0]["targetPort"]))) == 0
        )


def test_keda_counts_its_queues_queued_and_running_tasks(pods, after_a_day):
    for scaler in pods.site.named("ScaledObject").values():
        [trigger], queue = scaler["spec"]["triggers"], scaler["spec"]["scaleTargetRef"]["name"]
        assert (trigger["type"], trigger["metadata"].keys()) == ("postgresql", {"query", "targetQueryValue"})
        [source] = pods.site.named("TriggerAuthentication")[trigger["authenticationRef"]["name"]]["spec"][
            "secretTargetRef"
        ]
        database = Database(pods.running[queue].moved(pods.site.secret(source["name"])[source["key"]]))
        with database.reading() as session:  # which commits nothing
            session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
            count, analysis_id = text(trigger["metadata"]["query"]), session.scalar(select(Analysis.id))
            before = session.scalar(count)
            for its_queue in queue, "another":
                session.add_all(
                    Task(analysis_id=analysis_id, stage=Stage.TILE, queue=its_queue, state=x) for x in TaskState
                )
            session.flush()
            assert session.scalar(count) == before + 2
        database.close()


def test_alerts_and_panels_name_only_metrics_labels_and_values_that_exist(pods, after_a_day):
    [(job, monitor)] = pods.site.named("PodMonitoring").items()
    known = defaultdict(lambda: defaultdict(set))
    for name in pods.running:
        known["up"]["job"].add(job)
        known["up"]["pod"].add(f"{name}-.*")
        for family in text_string_to_metric_families(
            pods.get(name, monitor["spec"]["endpoints"][0]["port"], "/metrics")[1]
        ):
            for sample in family.samples:
                for label, value in (sample.labels | {"job": job}).items():
                    known[sample.name][label].add(value)
    known["cytotriage_calls_total"]["call"] |= set(Call)
    known["cytotriage_api_seconds_count"]["code"] |= {code.value for code in Code}
    subscriptions = {each["name"] for each in pods.site.resources("google_pubsub_subscription")}
    known["pubsub_googleapis_com:subscription_num_undelivered_messages"]["subscription_id"] = subscriptions

    for query in [*dashboard_queries(), *(rule["expr"] for rule in rules())]:
        selectors = re.findall(r"\b(up|cytotriage_\w+|\w+_googleapis_com:\w+)\b(\{.*?\})?", query)
        assert selectors, query
        for metric, matchers in selectors:
            assert metric in known, query
            for label, values in re.findall(r'(\w+)=~?"(.*?)"', matchers):
                assert set(values.split("|")) <= known[metric][label], query
            for labels in re.findall(r"\bby \((.*?)\)", query):
                assert all(known[metric][label] for label in labels.split(", ")), query


def test_the_gpu_container_says_so_if_it_has_no_gpu(pods, sites):
    """The overlays differ in nothing else that a process would notice."""
    for name, pod in sites["gpu"].pods.items():
        [gpu], [cpu] = pod["containers"], sites["cpu"].pods[name]["containers"]
        assert gpu["args"] == cpu["args"]
        changed = sites["gpu"].environment(name).items() - sites["cpu"].environment(name).items()
        assert {variable for variable, _ in changed} - {"CYTOTRIAGE_DATABASE_URL"} <= {"CYTOTRIAGE_DEVICE"}
    container = pods.container("inference", sites["gpu"])
    container.settings["CUDA_VISIBLE_DEVICES"] = ""
    with container:
        assert container.process.wait(180) == 2
    wait_until(lambda: re.search(r"Error: .*\bGPU\b", "".join(container.lines)), 10, "its last words")


def test_the_cron_job_deletes_nothing_unasked_and_its_pod_can_erase_and_restore(pods, after_a_day):
    """Last, since a restore revokes the reviewer's token."""
    job, member = pods.container("expire", pods.site), pods.site.identity("expire")
    assert "nothing expires" in job.execute(*job.arguments).stdout
    job.execute("erase", "C27-2", "--reason=Asked", "--yes")
    restored = job.execute("restore", "--in-place", check=False)
    assert "Signed reports: 1" in restored.stdout and restored.stderr.count("has lost its slide") == 1  # see `pods`
    own = {each for each in pods.google.grants if each.member == member}
    assert (pods.google.denied, own - pods.google.needed) == ([], set())
    pods.google.needed -= own
