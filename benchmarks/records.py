"""Times backup, restore, erasure and retention on a data folder of made-up cases, beside a plain copy of it."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import insert

from cytotriage.cases.database import Database
from cytotriage.cases.people import DAY_S
from cytotriage.cases.review_tables import AuditEvent, Signature, User
from cytotriage.cases.tables import Analysis, Case, Model, Scan
from cytotriage.cloud.folder_store import FolderStore
from cytotriage.cloud.manifest import MANIFESTS, slide_object
from cytotriage.cloud.settings import DataFolder

SLIDES, SLIDE_BYTES, EVENTS_A_CASE, DUE = 20, 25_000_000, 10, 100


def fill(data: DataFolder, count: int) -> None:
    """The first `DUE` cases are old, and the last `SLIDES` still have their slides."""
    now, ids, store = time.time(), range(1, count + 1), FolderStore(data.slides)
    result = {"cells": [{"x_px": 40_000, "y_px": 40_000, "z_um": 0.0, "score": 0.987654}] * 60}
    at = {i: now - 1000 * DAY_S * (i <= DUE) for i in ids}
    scan = {"state": "analysed", "scanner": "s", "file": "a.ndpi", "manifest_sha256": "0"}
    signature = {"case_version": 1, "signer": "a", "step": "sign", "call": "negative", "comment": "", "evidence": {}}
    signature |= {"amendment_reason": "", "is_blinded": False, "outcome": "signed", "report": bytes(1500)}
    event = {"at": now, "actor": "a", "action": "view_case"}
    rows = {
        User: [{"name": "a", "roles": "reviewer"}],
        Model: [{"digest": "0", "card": {}, "registered_at": now}],
        Case: [{"id": i, "accession": f"C-{i}", "status": "signed", "status_at": at[i]} for i in ids],
        Scan: [
            scan
            | dict.fromkeys(("scanned_at", "received_at", "queued_at"), at[i])
            | {"id": f"{i:032x}", "case_id": i, "images_removed_at": now if i <= count - SLIDES else None}
            for i in ids
        ],
        Analysis: [{"scan_id": f"{i:032x}", "model_digest": "0", "options": b"", "result": result} for i in ids],
        Signature: [signature | {"case_id": i, "signed_at": at[i], "report_id": str(i)} for i in ids],
        AuditEvent: [
            event | {"case_id": i, "detail": {} if n else {"reason": "Checked"}}
            for i in ids
            for n in range(EVENTS_A_CASE)
        ],
    }
    for i in ids[-SLIDES:]:
        store.create(slide_object(f"{i:032x}", 0), os.urandom(SLIDE_BYTES))
        store.create(f"{MANIFESTS}{i:032x}", b"{}")
    with closing(Database(data.database)) as database:
        database.migrate()
        with database.writing() as session:
            for table, values in rows.items():
                session.execute(insert(table), values)


def cpu_s(*command: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(root: Path, count: int) -> dict[str, str]:
    data, backups, cytotriage = root / "data", root / "backups", (sys.executable, "-m", "cytotriage")
    fill(DataFolder(data), count)
    commands = {
        "`cp -r`, which checks nothing": ("cp", "-r", "--reflink=never", data, root / "copy"),
        "The first `backup`": (*cytotriage, "backup", backups, "--data", data),
        "The next": (*cytotriage, "backup", backups, "--data", data, "--keep=1"),
        "`backup --verify`": (*cytotriage, "backup", backups, "--verify"),
        "`restore`": (*cytotriage, "restore", backups, "--data", root / "restored"),
        "`erase`": (*cytotriage, "erase", f"C-{count}", "--reason=Asked", "--yes", "--data", data),
        f"`expire`, of {DUE} cases": (*cytotriage, "expire", "--keep-cases=1y", "--data", data),
    }
    size = {"The database, in MB": f"{DataFolder(data).database.stat().st_size / 1e6:.0f}"}
    return size | {name: f"{cpu_s(*command):.1f}" for name, command in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[3000, 30_000])
    counts, columns = parser.parse_args().cases, []
    for count in counts:
        with tempfile.TemporaryDirectory() as root:
            columns.append(measure(Path(root), count))
    print("| Cases |", " | ".join(f"{count:,}" for count in counts), "|\n|---|" + "---|" * len(counts))
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")


if __name__ == "__main__":
    main()
