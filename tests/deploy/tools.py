"""The real tools that check the deployment's files and the JavaScript. As a command, installs the missing ones."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.stack.programs import PREFIX, MissingProgramError, install_from_conda_forge, install_servers

REPOSITORY = Path(__file__).parents[2]
TOOLS = PREFIX / "deploy"
CONDA_PACKAGES = [
    *("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd=3.4", "docker-compose=5", "nodejs=24"),
    *("opentofu=1.11", "terraform-provider-google=7.33", "terraform-provider-random=3.9"),
    *("biome=2.4.10", "caddy=2.11"),
]
# Validators generated from the custom resources' own definitions.
NPM_PACKAGES = [f"@kubernetes-models/{each}" for each in ("gateway-api@2.0.0", "gke@4.6.2", "keda@2.0.0")]
_INSTALLED, _WANTED = TOOLS / "installed.txt", "\n".join(CONDA_PACKAGES + NPM_PACKAGES)


def program(name: str) -> Path:
    if not (path := TOOLS / "bin" / name).exists():
        raise MissingProgramError(f"{name} is missing: run `python -m tests.deploy.tools`")
    return path


def run(name, *arguments, env=None, check=True, **options) -> subprocess.CompletedProcess:
    env = os.environ | {"PATH": f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"} | (env or {})
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False, **options)
    assert not (check and done.returncode), done.stdout[-4000:] + done.stderr
    return done


def unpack_from_debian(package: str, folder: Path) -> None:
    """Installing it would need root, and might start a server."""
    if not shutil.which("apt-get"):
        raise MissingProgramError(f"{package} is missing: install it and try again")
    folder.mkdir(parents=True, exist_ok=True)
    if os.geteuid() == 0:
        subprocess.run(["apt-get", "-qq", "update"], check=True)
    subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "--extract", *folder.glob(f"{package}_*.deb"), folder], check=True)


def install() -> None:
    install_servers()
    if _INSTALLED.exists() and _INSTALLED.read_text() == _WANTED:
        return
    shutil.rmtree(TOOLS, ignore_errors=True)
    install_from_conda_forge(TOOLS, CONDA_PACKAGES)
    run("npm", "install", "--prefix", TOOLS / "schemas", "--ignore-scripts", "--no-audit", "--no-fund", *NPM_PACKAGES)
    if not (promtool := shutil.which("promtool")):  # conda-forge's Prometheus lacks it
        unpack_from_debian("prometheus", TOOLS / "debian")
        promtool = TOOLS / "debian/usr/bin/promtool"
    (TOOLS / "bin/promtool").symlink_to(promtool)
    _INSTALLED.write_text(_WANTED)


if __name__ == "__main__":
    try:
        install()
    except (MissingProgramError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
