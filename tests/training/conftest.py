import os
import subprocess
import sys

import pytest

from tests.cli.test_cli import run


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Runs `cytotriage model ...` in the test's folder. Training, and so TensorFlow, gets its own process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CYTOTRIAGE_PATIENT_KEY", os.fspath(tmp_path / "patient.key"))

    def command(line, status=0):
        if line.startswith("train"):
            ended = subprocess.run(
                [sys.executable, "-m", "cytotriage", "model", *line.split()], capture_output=True, text=True
            )
            assert ended.returncode == status, ended.stderr
        else:
            ended = run("model", *line.split())
            assert ended.exit_code == status, ended.stderr
        return ended.stderr if status else ended.stdout

    return command
