"""What `tofu apply` would make, from a mock of Google's provider, and the manifests that the overlays render to."""

import base64
import json
import shutil
from pathlib import Path

import yaml

from tests.deploy.servers import self_signed
from tests.deploy.tools import REPOSITORY, TOOLS, run

_PRIVATE = shutil.ignore_patterns(".terraform*", "*.tfvars", "site", "site.*")


class Tofu:
    """On a copy of infra/, so that an operator's own variables and state play no part."""

    def __init__(self, folder: Path):
        self.folder = folder
        for name in "infra", "k8s", "monitoring":
            shutil.copytree(REPOSITORY / name, folder / name, ignore=_PRIVATE)
        overrides = "".join(
            f'"hashicorp/{name}" = "{next(TOOLS.glob(f"plugins/**/terraform-provider-{name}_*")).parent}"\n'
            for name in ("google", "random")
        )
        (folder / "tofurc").write_text(f"provider_installation {{\ndev_overrides {{\n{overrides}}}\n}}\n")

    def run(self, *arguments, **options):
        env = {"TF_CLI_CONFIG_FILE": str(self.folder / "tofurc")}
        return run("tofu", f"-chdir={self.folder / 'infra'}", *arguments, env=env, **options)

    def test(self) -> dict[str, "Site"]:
        """By the name of its run in infra/tests."""
        done = self.run("test", "-verbose", "-json", check=False)
        messages = [json.loads(line) for line in done.stdout.splitlines()]
        assert done.returncode == 0, [each["diagnostic"] for each in messages if "diagnostic" in each]
        states = {each["@testrun"]: each["test_state"]["values"] for each in messages if "test_state" in each}
        return {name: Site(state, self.folder / "k8s/site") for name, state in states.items()}


class Overlay:
    """The objects that a folder renders to."""

    def __init__(self, folder: Path):
        rendered = run("kubectl", "kustomize", folder)
        assert not rendered.stderr
        self.yaml = rendered.stdout
        self.objects = list(yaml.safe_load_all(self.yaml))

    def named(self, kind: str) -> dict[str, dict]:
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    @property
    def pods(self) -> dict[str, dict]:
        scheduled = {name: each["spec"]["jobTemplate"] for name, each in self.named("CronJob").items()}
        workloads = self.named("Job") | self.named("Deployment") | scheduled
        return {name: each["spec"]["template"]["spec"] for name, each in workloads.items()}

    def secret(self, name: str) -> dict[str, str]:
        data = self.named("Secret")[name].get("data", {})
        return {key: base64.b64decode(value).decode(errors="surrogateescape") for key, value in data.items()}

    def environment(self, pod: str) -> dict[str, str]:
        [container], found = self.pods[pod]["containers"], {}
        for source in container["envFrom"]:
            if "secretRef" in source:
                found |= self.secret(source["secretRef"]["name"])
            else:
                found |= self.named("ConfigMap")[source["configMapRef"]["name"]]["data"]
        return found | {each["name"]: each["value"] for each in container.get("env", [])}


def generic_overlay(root: Path, *components: str) -> Overlay:
    """Of a copy of k8s/ under `root`, with the files that a laboratory adds."""
    shutil.copytree(REPOSITORY / "k8s", root / "k8s", ignore=_PRIVATE)
    folder = shutil.copytree(root / "k8s/overlays/generic", root / "k8s/overlays/site")
    self_signed(folder)
    (folder / "ca.pem").write_text("AUTHORITY")
    kustomization = yaml.safe_load((folder / "kustomization.yaml").read_text())
    kustomization["components"] += [f"../../{name}" for name in components]
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return Overlay(folder)


class Site(Overlay):
    def __init__(self, state: dict, overlay: Path):
        self._resources = state["root_module"]["resources"]
        self.outputs = {name: output["value"] for name, output in state["outputs"].items()}
        overlay.mkdir(exist_ok=True)
        (overlay / "kustomization.yaml").write_text(self.outputs["kustomization"])
        super().__init__(overlay)

    def resources(self, kind: str) -> list[dict]:
        return [each["values"] for each in self._resources if each["type"] == kind]

    def identity(self, pod: str) -> str | None:
        """The IAM member that a pod acts as. Workload Identity needs both the annotation and the grant."""
        if not (name := self.pods[pod].get("serviceAccountName")):
            return None
        account = self.named("ServiceAccount")[name]["metadata"]
        email = account["annotations"]["iam.gke.io/gcp-service-account"]
        [grant] = (
            each["values"]
            for each in self._resources
            if each["name"] == "workload_identity" and email.startswith(f"cytotriage-{each['index']}@")
        )
        assert grant["member"].endswith(f".svc.id.goog[{account['namespace']}/{name}]")
        return f"serviceAccount:{email}"
