"""A container as a process, with the command and the settings that a manifest gives it."""

import re
from pathlib import Path

import click

from cytotriage.cli import main
from tests.stack.processes import ServiceProcess, run_command
from tests.stack.servers import LOOPBACK, free_port


class Container(ServiceProcess):
    """Only its volumes, its ports and the addresses of others are moved, onto this machine."""

    def __init__(self, arguments, settings, *, mounts, ports, addresses, log_path):
        self.ports = {int(port): free_port() for port in ports}
        self._moves = (
            {"0.0.0.0": LOOPBACK} | {str(old): str(new) for old, new in (mounts | self.ports).items()} | addresses
        )
        self.arguments = [self.moved(each) for each in arguments]
        self.settings = {name: self.moved(value) for name, value in settings.items()}
        self.settings |= {"HOME": self.moved("/tmp"), "TMPDIR": self.moved("/tmp")}
        self.log_path, self.lines, self.process = log_path, [], None
        assert {name for name in settings if name.startswith("CYTOTRIAGE_")} <= variables_of(main)

    def moved(self, text: str) -> str:
        known = "|".join(map(re.escape, self._moves))
        return re.sub(rf"(?<![\w.])({known})(?![\w.])", lambda match: self._moves[match[0]], text)

    def execute(self, *arguments, **options):
        """As `kubectl exec` does."""
        return run_command(*arguments, settings=self.settings, **options)


def variables_of(command: click.Command) -> set[str]:
    inner = map(variables_of, getattr(command, "commands", {}).values())
    return {parameter.envvar for parameter in command.params if parameter.envvar}.union(*inner)


def new_folder(path: Path) -> Path:
    path.mkdir(parents=True)
    return path
