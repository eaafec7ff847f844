"""Both profiles of compose.yaml, and the uploader's service files, as processes."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from urllib.parse import urlsplit
from xml.etree import ElementTree

import requests

from cytotriage.apps.web.application import CSRF_HEADER
from cytotriage.cli import main
from tests.deploy.containers import Container, new_folder, variables_of
from tests.deploy.servers import Gateway, self_signed
from tests.deploy.tools import REPOSITORY, run
from tests.stack.processes import environment
from tests.stack.servers import LOOPBACK, free_port, wait_until


class Compose(ExitStack):
    def __init__(self, profile, folder, addresses):
        super().__init__()
        self.folder, self.addresses = folder, addresses
        shutil.copy(REPOSITORY / "compose.yaml", folder)
        done = run("docker-compose", f"--profile={profile}", "config", "--format=json", cwd=folder)
        assert not done.stderr
        self.project = json.loads(done.stdout)
        self.services = self.project["services"]

    def container(self, name):
        service = self.services[name]
        assert f" AS {service['build']['target']}\n" in (REPOSITORY / "Dockerfile").read_text()
        mounts = {
            each["target"]: each["source"]
            if each["type"] == "bind"
            else new_folder(self.folder / name / each["target"][1:])
            for each in service["volumes"]
        }
        ports = *service.get("expose", []), *(each["target"] for each in service.get("ports", []))
        return Container(
            service["command"],
            service["environment"],
            mounts=mounts,
            ports={service["environment"]["CYTOTRIAGE_METRICS_PORT"], *ports},
            addresses=self.addresses,
            log_path=self.folder / f"{name}.log",
        )

    def gateway(self, containers):
        service = self.services["gateway"]
        caddyfile = self.project["configs"][service["configs"][0]["source"]]["content"]
        for name in service["depends_on"]:
            for port, moved in containers[name].ports.items():
                caddyfile = caddyfile.replace(f"//{name}:{port}", f"//{LOOPBACK}:{moved}")
        assert set(re.findall(r"//(.*):", caddyfile)) == {LOOPBACK}
        return Gateway(self.folder / "gateway", caddyfile, service["ports"][0]["target"])

    def wait_healthy(self, name, container):
        _, _, *arguments = self.services[name]["healthcheck"]["test"]
        port = int(container.settings["CYTOTRIAGE_METRICS_PORT"])
        wait_until(lambda: not container.is_running or container.get("/readyz", port)[0] == 200, 180, name)
        check = subprocess.run([sys.executable, *arguments], env=environment(container.settings), check=False)
        assert check.returncode == 0, "".join(container.lines)


def test_no_two_services_build_the_same_image(tmp_path):
    """Compose builds them at once, and the second then fails with "already exists"."""
    services = Compose("*", tmp_path, {}).services
    images = [service.get("image", f"cytotriage-{name}") for name, service in services.items() if "build" in service]
    assert len(images) == len(set(images)) > 1


def test_the_server_analyses_a_slide_and_serves_https(tmp_path, small_positive):
    chain, _ = self_signed(tmp_path / "tls")
    shutil.copyfile(small_positive[0], new_folder(tmp_path / "scans") / "C27-1.ndpi")
    (new_folder(tmp_path / "lab") / "report.toml").write_text('name = "Cytology South"')
    profile = "CYTOTRIAGE_REPORT_PROFILE=/etc/lab/report.toml"  # `serve` stops if the file is not there
    (tmp_path / ".env").write_text(f"{profile}\nCYTOTRIAGE_QUIET_S=0.2\nCYTOTRIAGE_ACCESSION_PATTERN='^C\\d\\d-\\d+'\n")
    with Compose("server", tmp_path, {}) as compose, compose.container("server") as server:
        compose.wait_healthy("server", server)
        wait_until(lambda: server.events("scan analysed"), 180, "the result")
        scan = json.loads(server.execute("results", "--json").stdout)
        assert (scan["call"], scan["accession"]) == ("positive", "C27-1")
        assert server.sign_in_link().startswith("https://localhost/")
        port = server.ports[compose.services["server"]["ports"][0]["target"]]
        assert requests.get(f"https://{LOOPBACK}:{port}/", verify=chain, timeout=30).status_code == 401


def test_the_emulators_profile_takes_a_slide_by_its_event_and_serves_the_dashboard_at_one_address(
    tmp_path, small_positive, emulator, postgres_url, redis_server
):
    """Google's emulator cannot be had without its image, so the Pub/Sub here is ours."""
    storage_port = str(free_port())
    addresses = {
        "postgres:5432/postgres": postgres_url.partition("@")[2],
        "redis:6379": f"{LOOPBACK}:{redis_server.port}",
        "pubsub:8085": emulator.pubsub_address,
        "storage:4443": f"{LOOPBACK}:{storage_port}",
        "4443": storage_port,
    }
    new_folder(tmp_path / "scans")
    with Compose("emulators", tmp_path, addresses) as compose:
        assert "--host-port=0.0.0.0:8085" in compose.services["pubsub"]["command"]
        ours = {name: compose.container(name) for name, service in compose.services.items() if "build" in service}
        storage, migrate = ours.pop("storage"), ours.pop("migrate")
        command = [sys.executable, *compose.services["storage"]["entrypoint"][1:], *storage.arguments]
        process = compose.enter_context(subprocess.Popen(command, env=environment(storage.settings), cwd=REPOSITORY))
        compose.callback(process.terminate)
        migrate.execute(*migrate.arguments)
        ours["uploader"].settings["CYTOTRIAGE_QUIET_S"] = "0.2"
        for container in ours.values():
            compose.enter_context(container)
        for name, container in ours.items():
            compose.wait_healthy(name, container)
        emulator.reset_stats()
        shutil.copyfile(small_positive[0], tmp_path / "scans/a.ndpi")
        wait_until(lambda: ours["aggregator"].events("scan analysed"), 180, "the result")
        stats = emulator.stats()
        assert any(each.attributes["objectId"].startswith("inbox/manifests/") for each in stats.messages)
        wait_until(lambda: not any(emulator.stats().unacked.values()), 30, "the dispatcher to take its events")

        ours["api"].execute("access", "set", "me", "--role=reviewer")
        link = urlsplit(ours["api"].execute("access", "link", "me").stdout.strip())
        url = f"http://{LOOPBACK}:{compose.enter_context(compose.gateway(ours)).port}"
        browser = compose.enter_context(requests.Session())
        assert browser.get(f"{url}{link.path}?{link.query}").status_code == 200
        for method in "CaseService/ListCases", "MethylationService/ListPlates":
            assert browser.post(f"{url}/cytotriage.v1.{method}", json={}, headers={CSRF_HEADER: "1"}).status_code == 200


def test_the_uploaders_services_give_it_a_command_and_settings_that_it_knows(tmp_path):
    unit = (REPOSITORY / "infra/uploader/cytotriage-uploader.service").read_text()
    wrapper = ElementTree.parse(REPOSITORY / "infra/uploader/cytotriage-uploader.xml")
    linux = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])
    windows = shlex.split(wrapper.findtext("arguments"))
    for command, *arguments in linux[1:], windows[2:]:
        assert main.commands[command].make_context(command, arguments).params["folder"]
    named = set(re.findall(r"CYTOTRIAGE_\w+", unit + ElementTree.tostring(wrapper.getroot(), "unicode")))
    assert named <= variables_of(main.commands["upload"])


def test_the_dockerfile_names_files_extras_and_commands_that_exist():
    """`make check-image` builds it."""
    dockerfile = (REPOSITORY / "Dockerfile").read_text()
    admitted = re.findall("^!(.*)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    for source in " ".join(re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.MULTILINE)).split():
        assert (REPOSITORY / source).exists() and {source, source.partition("/")[0]} & {*admitted}
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(",".join(re.findall(r'"\.\[(.*?)\]"', dockerfile)).split(",")) <= extras.keys()
    for command, *arguments in map(json.loads, re.findall(r'^CMD (\["\w.*)', dockerfile, re.MULTILINE)):
        main.commands[command].make_context(command, arguments)
