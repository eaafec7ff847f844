"""Finds the programs that the tests and the stack run. As a command, installs those that are missing."""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PREFIX = Path(sys.prefix) / "programs"
CLOUDBOX_REQUIREMENT = "cloudbox==0.2.3"
CLOUDBOX_PYTHON = "python=3.14"
CLOUDBOX_PREFIX = PREFIX / "cloudbox"


class MissingProgramError(Exception):
    pass


@dataclass(frozen=True)
class Package:
    name: str  # the same in Debian and in conda-forge
    programs: tuple[str, ...]

    def folder(self) -> Path | None:
        """One folder must hold all the programs, so that versions are never mixed."""
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
        for folder in *map(Path, os.get_exec_path()), *debian, PREFIX / self.name / "bin":
            if all(shutil.which(program, path=folder) for program in self.programs):
                return folder
        return None


REDIS = Package("redis-server", ("redis-server",))
POSTGRES = Package("postgresql", ("postgres", "initdb"))
PACKAGES = (REDIS, POSTGRES)
MINIO = Package("minio-server", ("minio",))  # only conda-forge has it


def find_program(name: str) -> Path:
    package = next(package for package in (*PACKAGES, MINIO) if name in package.programs)
    if (folder := package.folder()) is None:
        option = " --contract" * (package is MINIO)
        raise MissingProgramError(f"{name} is missing: run `python -m tests.stack.programs{option}`")
    return folder / name


def find_cloudbox_python() -> Path:
    if not any(CLOUDBOX_PREFIX.glob("lib/python*/site-packages/cloudbox")):
        raise MissingProgramError("cloudbox is missing: run `python -m tests.stack.programs --contract`")
    return CLOUDBOX_PREFIX / "bin" / "python"


def install_servers() -> None:
    missing = [package.name for package in PACKAGES if package.folder() is None]
    if not missing:
        return
    if os.geteuid() == 0 and shutil.which("apt-get"):
        print(f"Installing {' and '.join(missing)} from Debian", flush=True)
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for arguments in ["update"], ["install", "--no-install-recommends", *missing]:
            subprocess.run(["apt-get", "-qq", *arguments], env=environment, stdout=subprocess.DEVNULL, check=True)
        return
    for name in missing:
        install_from_conda_forge(PREFIX / name, [name], f"run `sudo apt-get install {' '.join(missing)}`, or ")


def install_cloudbox() -> None:
    try:
        find_cloudbox_python()
    except MissingProgramError:
        install_from_conda_forge(CLOUDBOX_PREFIX, [CLOUDBOX_PYTHON, "pip"])
        pip = [CLOUDBOX_PREFIX / "bin" / "python", "-I", "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", "--root-user-action=ignore", CLOUDBOX_REQUIREMENT], check=True)


def install_minio() -> None:
    if MINIO.folder() is None:
        install_from_conda_forge(PREFIX / MINIO.name, [MINIO.name])


def install_from_conda_forge(prefix: Path, packages: list[str], other_remedy: str = "") -> None:
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        raise MissingProgramError(f"{prefix.name} is missing: {other_remedy}install micromamba and try again")
    print(f"Installing {' and '.join(packages)} from conda-forge into {prefix}", flush=True)
    options = ["--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"]
    subprocess.run([installer, "create", *options, *packages], stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.stack.programs", description=__doc__)
    parser.add_argument("--contract", action="store_true", help="also install cloudbox and MinIO")
    arguments = parser.parse_args()
    try:
        install_servers()
        if arguments.contract:
            install_cloudbox()
            install_minio()
    except (MissingProgramError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
