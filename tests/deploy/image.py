"""Builds the service image with buildah, on a base made here from Debian's packages, and analyses a slide in it.

It needs root and Debian or Ubuntu, but no container engine and no image registry.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cytotriage import SlideSpec, analyze, simulate
from cytotriage.detection.models.bundle import SHIPPED_BUNDLE
from tests.deploy.tools import REPOSITORY, unpack_from_debian
from tests.stack.programs import PREFIX, install_from_conda_forge

BUILDAH = PREFIX / "buildah"
# buildah's defaults may be above what this process is allowed.
LIMITS = "--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"
AUTHORITIES = Path("etc/ssl/certs/ca-certificates.crt")


def make_base(root: Path) -> None:
    debian = BUILDAH / "debian"
    command = debian / "usr/sbin/debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", root
    variables = f"DEBOOTSTRAP_DIR={debian}/usr/share/debootstrap"
    subprocess.run(["env", variables, *command], stdout=subprocess.DEVNULL, check=True)
    # So that pip trusts whom this machine trusts.
    shutil.copyfile("/" / AUTHORITIES, root / AUTHORITIES)
    (root / "etc/pip.conf").write_text(f"[global]\ncert = /{AUTHORITIES}\n")


def check(folder: Path) -> None:
    def buildah(*arguments) -> str:
        storage = "--storage-driver=vfs", f"--root={folder / 'images'}", f"--runroot={folder / 'run'}"
        command = [
            "env",
            f"CONTAINERS_CONF={folder / 'containers.conf'}",
            BUILDAH / "bin/buildah",
            *storage,
            *arguments,
        ]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    (folder / "containers.conf").write_text(f'[engine]\nhelper_binaries_dir = ["{BUILDAH}/debian/usr/lib/podman"]\n')
    policy, isolation = f"--signature-policy={BUILDAH}/etc/containers/policy.json", "--isolation=chroot"
    print("Making the base", flush=True)
    make_base(folder / "base")
    empty = buildah("from", policy, *LIMITS, "scratch")
    buildah("add", empty, folder / "base", "/")
    buildah("config", "--env=PATH=/usr/sbin:/usr/bin", empty)
    buildah("commit", policy, "--rm", empty, "localhost/base")

    print("Building the image", flush=True)
    shutil.copytree(SHIPPED_BUNDLE, folder / "models/own")
    given = "--build-arg=BASE=localhost/base", f"--build-context=models={folder / 'models'}", "--pull=never"
    buildah("build", policy, isolation, *LIMITS, *given, "--tag=localhost/cytotriage", REPOSITORY)
    config = json.loads(buildah("inspect", "--type=image", "localhost/cytotriage"))["OCIv1"]["config"]
    container = buildah("from", policy, *LIMITS, "--pull=never", "localhost/cytotriage")

    def inside(*command: str) -> str:
        return buildah("run", isolation, container, "--", *command)

    assert inside("id", "--user") == "10001"
    assert inside("find", "/opt", "/models", "-writable", "-not", "-type", "l") == ""
    listing = "import importlib.metadata as m; print(*(f'{d.name}=={d.version}' for d in m.distributions()))"
    installed = set(inside("python", "-c", listing).lower().replace("_", "-").split())
    locked = {line.partition(" ")[0] for line in (REPOSITORY / "requirements.lock").read_text().splitlines()}
    assert [each.partition("==")[0] for each in installed - locked] == ["cytotriage"], installed - locked
    inside("python", "-c", "import cytotriage.launch.cluster, cytotriage.launch.serve, openslide")

    slide = folder / "slide.ndpi"
    simulate(slide, SlideSpec(diameter_mm=5.2, cells=6500, ds_cells=9))
    buildah("copy", "--chmod=644", container, slide, "/slide.ndpi")
    result = json.loads(inside(*config["Entrypoint"], "analyze", "/slide.ndpi", "--model=/models/own", "--json"))
    expected = json.loads(json.dumps(analyze(slide).to_json()))
    assert result["call"] == "positive" and result["cells"] == expected["cells"]
    size_mb = inside("du", "--summarize", "--block-size=MB", "/opt").split()[0]
    print(f"The image found the same {result['ds_cells']} cells as this clone. Its packages take {size_mb}.")


def main() -> None:
    if not (BUILDAH / "debian/usr/sbin/debootstrap").exists():
        install_from_conda_forge(BUILDAH, ["buildah=1.43"])
        for package in "netavark", "debootstrap":
            unpack_from_debian(package, BUILDAH / "debian")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # the image's own user must reach its root
        check(Path(folder))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
