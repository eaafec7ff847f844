"""Rescuing data from a disk that is really full or read-only: a tmpfs that only the test's own child can see."""

import json
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import make_url

from cytotriage.cases.db.database import Database
from tests.admin.installation.conftest import reports, run
from tests.admin.installation.test_backup import sign
from tests.pipeline.conftest import cluster_only, embedded_only

UNSHARE = ["unshare", "--map-root-user", "--mount"]
BREAKING = {"full": "! cat /dev/zero 2>/dev/null >disk/filler", "read-only": "mount -o remount,ro disk"}
RESCUE = """
from cytotriage.cli import main
for command in "backup backups", "results --csv results.csv", "audit audit.csv", "results --json":
    main([*command.split(), "--data", "disk"], standalone_mode=False)
"""


@embedded_only
@pytest.mark.parametrize("has_crashed", [False, True], ids=["stopped", "crashed"])
@pytest.mark.parametrize("fault", BREAKING)
def test_backup_results_and_audit_need_no_writing(lab, doctor, tmp_path, outside, fault, has_crashed):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("this account may not make a mount namespace")
    run("backup", outside / "earlier", "--data", tmp_path)
    sign(lab.rig, lab.scan("C27-1"))
    signed = reports(lab.rig.database)
    if not has_crashed:
        lab.rig.database.close()
    # After a crash, the latest commits are only in the log.
    subprocess.run(["cp", "-a", tmp_path, outside / "data"], check=True)
    (outside / "data/cytotriage.db-shm").unlink(missing_ok=True)
    assert (outside / "data/cytotriage.db-wal").exists() == has_crashed
    script = f'mkdir disk; mount -t tmpfs -o size=32m none disk; cp -r data/. disk; {BREAKING[fault]}; "$@"'
    command = [*UNSHARE, "sh", "-ec", script, "sh", "env", "TMPDIR=disk", sys.executable, "-c", RESCUE]

    done = subprocess.run(command, cwd=outside, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    assert done.stderr.count("the audit trail does not record this") == 2
    assert json.loads(done.stdout.splitlines()[-1])["accession"] == "C27-1"
    assert all("C27-1" in (outside / name).read_text() for name in ("results.csv", "audit.csv"))
    run("restore", outside / "backups", "--data", outside / "restored")
    with closing(Database(outside / "restored/cytotriage.db")) as restored:
        assert reports(restored) == signed != {}


@cluster_only
def test_the_audit_trail_is_exported_from_a_read_only_server(lab, doctor, place):
    sign(lab.rig, lab.scan("C27-1"))
    url = make_url(place[1]).update_query_dict({"options": "-c default_transaction_read_only=on"})
    said = run("audit", place[0], url.render_as_string(False))
    assert "does not record this" in said and "C27-1" in said
