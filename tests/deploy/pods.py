"""The pods of a rendered overlay, running as processes."""

import os
from contextlib import ExitStack
from pathlib import Path

from cytotriage.detection.models.bundle import SHIPPED_BUNDLE
from tests.deploy.containers import Container, new_folder
from tests.deploy.iam import Google
from tests.deploy.servers import CloudSql, Memorystore
from tests.deploy.site import Overlay, Site
from tests.emulator import Cloud, Emulator
from tests.stack.servers import LOOPBACK, wait_until


class Pods(ExitStack):
    def __init__(self, site: Overlay, folder: Path):
        super().__init__()
        self.site, self.folder, self.running = site, folder, {}
        self._addresses, self._authorities = {}, {}

    def credentials(self, name: str, site: Overlay) -> dict[str, str]:
        """Returns the variables that stand in for what the platform gives a pod."""
        raise NotImplementedError

    def container(self, name: str, site: Overlay) -> Container:
        pod, folder = site.pods[name], self.folder / f"{name}-{len(list(self.folder.iterdir()))}"
        [container], volumes = pod["containers"], {each["name"]: each for each in pod["volumes"]}
        mounts = {each["mountPath"]: new_folder(folder / each["name"]) for each in container["volumeMounts"]}
        for mounted in mounts.values():
            if secret := volumes[mounted.name].get("secret"):
                for file, text in site.secret(secret["secretName"]).items():
                    (mounted / file).write_text(self._authorities.get(text, text), errors="surrogateescape")
        assert "command" not in container  # the image's entry point is `cytotriage`
        return Container(
            container["args"],
            site.environment(name) | self.credentials(name, site),
            mounts=mounts | {"/models/own": SHIPPED_BUNDLE},  # as an image holds a laboratory's
            ports=[each["containerPort"] for each in container.get("ports", [])],
            addresses=self._addresses,
            log_path=folder / "log",
        )

    def start(self, name: str) -> None:
        self.running[name] = self.enter_context(self.container(name, self.site))

    def port(self, name: str, port_name: str) -> int:
        ports = self.site.pods[name]["containers"][0]["ports"]
        return self.running[name].ports[next(each["containerPort"] for each in ports if each["name"] == port_name)]

    def get(self, name: str, port_name: str, path: str) -> tuple[int | None, str]:
        assert self.running[name].is_running, "".join(self.running[name].lines)
        return self.running[name].get(path, self.port(name, port_name))

    def probe(self, name: str, kind: str) -> int | None:
        request = self.site.pods[name]["containers"][0][f"{kind}Probe"]["httpGet"]
        return self.get(name, request["port"], request["path"])[0]

    def wait_for(self, kind: str) -> None:
        for name in self.running:
            wait_until(lambda name=name: self.probe(name, kind) == 200, 180, f"the {kind} probe of {name}")


class GooglePods(Pods):
    """Against what infra/ makes."""

    def start_servers(self) -> None:
        self.google = self.enter_context(Google(self.site, new_folder(self.folder / "objects")))
        [sql], [user], [database] = (
            self.site.resources(f"google_sql_{x}") for x in ("database_instance", "user", "database")
        )
        [redis] = self.site.resources("google_redis_instance")
        postgres = self.enter_context(CloudSql(self.folder / "postgres"))
        postgres.admit_only(user["name"], user["password"], database["name"])
        memorystore = self.enter_context(Memorystore(self.folder / "redis", redis["auth_string"]))
        self._addresses = {
            f"{sql['private_ip_address']}:5432": f"{LOOPBACK}:{postgres.port}",
            f"{redis['host']}:{redis['port']}": f"{LOOPBACK}:{memorystore.port}",
        }
        self._authorities = {
            sql["server_ca_cert"][0]["cert"]: postgres.authority.read_text(),
            redis["server_ca_certs"][0]["cert"]: memorystore.authority.read_text(),
        }

    def credentials(self, name: str, site: Site) -> dict[str, str]:
        return self.google.environment_of(site.identity(name))


class GenericPods(Pods):
    """Against servers that stand in for the example addresses of k8s/overlays/generic."""

    def start_servers(self, s3: Emulator, buckets: Cloud) -> None:
        postgres = self.enter_context(CloudSql(self.folder / "postgres"))
        postgres.admit_only("cytotriage", "PASSWORD", "cytotriage")
        redis = self.enter_context(Memorystore(self.folder / "redis", "PASSWORD"))
        self._authorities = {"AUTHORITY": postgres.authority.read_text() + redis.authority.read_text()}
        self._addresses = {
            "postgres.lab.example:5432": f"{LOOPBACK}:{postgres.port}",
            "redis.lab.example:6379": f"{LOOPBACK}:{redis.port}",
            "https://s3.lab.example": s3.env["AWS_ENDPOINT_URL"],
            "KEY": s3.env["AWS_ACCESS_KEY_ID"],
            "SECRET": s3.env["AWS_SECRET_ACCESS_KEY"],
            "lab-slides": buckets.bucket,
            "lab-work": buckets.work_bucket,
        }

    def credentials(self, name: str, site: Overlay) -> dict[str, str]:
        return dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
