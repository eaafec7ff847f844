"""Times the API and the dashboard over 100,000 stored cases, on SQLite (`serve`) and on PostgreSQL (the cluster)."""

import argparse
import os
import random
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from sqlalchemy import insert, select, text

from benchmarks import browser
from benchmarks.speed import USUAL
from benchmarks.speed_slides import write_slide
from cytotriage.cases import users
from cytotriage.cases.db.case_tables import Analysis, Case, Scan
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import AuditEvent, Signature
from cytotriage.cases.status import rank_of
from cytotriage.runtime.settings import DataFolder
from tests.apps.api.lab import Client
from tests.stack.cluster import SERVICES, Stack
from tests.stack.processes import ServiceProcess
from tests.stack.servers import wait_until

SLIDES = {"usual-41.ndpi": USUAL, "5000-cells.ndpi": replace(USUAL, ds_cells=5000, seed=44)}
READERS, OPEN_SHARE, SAMPLES = 10, 0.05, 200
TARGETS_MS = {"worklist": 100, "search": 100, "tile": 50, "gallery visible": 500}
WATCHING = ["--quiet-s=0.2", "--accession-pattern=^[^.]+"]
# A reader at work: a screen of tiles and crops, a verdict, then this long to look at them.
LOOKING_S, TOGETHER_S = 2, 40


@contextmanager
def on_sqlite(folder):
    data = DataFolder(folder / "data")
    with ServiceProcess(["serve", "--data", data.root, *WATCHING], {}, folder / "serve.log") as serve:
        serve.wait_ready()
        with closing(Database(data.database)) as database:
            yield serve.url, database, data.incoming


@contextmanager
def on_postgresql(folder):
    with Stack(folder / "stack") as stack:
        for service in (*SERVICES, "api"):
            stack.add(service)
        stack.add_uploader(*WATCHING)
        stack.wait_ready()
        yield stack.services["api"].url, stack.database, stack.incoming


def store_cases(database, count):
    """Copies of a real scan's rows and result, most of them signed, each with a signature and ten audit events."""
    rng, started_at = random.Random(1), time.time() - 3e7
    with database.writing() as session:
        scan, analysis = (dict(session.execute(select(each.__table__)).mappings().first()) for each in (Scan, Analysis))
        for first in range(1000, 1000 + count, 2000):
            rows = defaultdict(list)
            for index in range(first, first + 2000):
                at, scan_id, is_open = (
                    started_at + 200 * index % 3e7,
                    f"{rng.getrandbits(128):032x}",
                    rng.random() < OPEN_SHARE,
                )
                call = rng.choice(["positive", "negative"])
                case = {"id": index, "accession": f"C26-{index:06}", "status_at": at, "machine_call": call}
                case |= {"status": "to_read" if is_open else "signed", "is_urgent": False}
                rows[Case].append(case | {"rank": rank_of(Case(**case), at)})
                own = {"id": scan_id, "case_id": index, "received_at": at, "slide_sha256": scan_id * 2}
                rows[Scan].append(scan | own)
                rows[Analysis].append(analysis | {"id": index, "scan_id": scan_id})
                signed = {"case_id": index, "case_version": 0, "signer": "reader-0", "step": "sign", "call": call}
                signed |= {"comment": "", "amendment_reason": "", "is_blinded": False, "signed_at": at + 9000}
                signed |= {
                    "machine_call": call,
                    "evidence": {scan_id: index},
                    "outcome": "signed",
                    "report_id": scan_id,
                }
                rows[Signature] += [signed] * (not is_open)
                rows[AuditEvent] += [
                    {"at": at, "actor": "reader-0", "action": "view_case", "case_id": index, "detail": {}}
                ] * 10
            for table, values in rows.items():
                session.execute(insert(table), values)
        if database.engine.dialect.name == "postgresql":
            for table in "cases", "analyses":
                session.execute(text(f"SELECT setval('{table}_id_seq', {1000 + count})"))
            session.execute(text("ANALYZE"))  # as autovacuum long since would have


class Reader:
    def __init__(self, client, case_count, analysis, times_ms, seed):
        self.client, self.case_count, self.analysis, self.times_ms = client, case_count, analysis, times_ms
        self.rng = random.Random(seed)
        self.cells = client.ListCells(analysis_id=analysis["id"])["findings"]

    def timed(self, name, call, **arguments):
        started = time.perf_counter()
        reply = call(**arguments)
        self.times_ms[name].append(1000 * (time.perf_counter() - started))
        return reply

    def picture(self, name, path):
        self.timed(
            name, self.client.http.get, url=f"{self.client.url}/images/{self.analysis['id']}/{path}"
        ).raise_for_status()

    def work(self, pictures):
        client, rng, index = self.client, self.rng, 1000 + self.rng.randrange(self.case_count)
        filters = rng.choice(
            [{"for_me": True}, {}, {"statuses": ["signed"]}, {"statuses": ["to_read"], "machine_call": "positive"}]
        )
        page = self.timed("worklist", client.ListCases, **filters)
        self.timed("worklist", client.ListCases, **filters, page_token=page["next_page_token"])
        self.timed("search", client.ListCases, search=rng.choice([f"C26-{index:06}", str(index)[-4:], "no such case"]))
        self.timed("open a case", client.GetCase, case_id=index)
        side_px = self.analysis["slide"]["width_px"]
        for _ in range(pictures):
            down, cell = rng.choice([0, 0, 0, 1, 2, 3, 4, 5, 6]), rng.choice(self.cells)
            column, row = (rng.randrange((side_px - 1 >> down) // 512 + 1) for _ in range(2))
            self.picture("tile", f"0/{(side_px - 1).bit_length() - down}/{column}_{row}.jpg")
            self.picture("crop", f"crop.jpg?x_px={cell['x_px']}&y_px={cell['y_px']}")
        verdict = {"finding_id": cell["id"], "verdict": rng.choice(["confirmed", "rejected"])}
        self.timed("verdict", client.SetVerdicts, analysis_id=self.analysis["id"], verdicts=[verdict])


def measure(url, database, incoming, slides, case_count):
    """Gives the times of one reader, and those of ten while slides are analysed."""
    with database.writing() as session:
        names = [users.set_user(session, "bench", f"reader-{each}", ["reviewer"]).name for each in range(READERS)]
        clients = [Client(url, name, users.create_token(session, "bench", name, "", 1)[1]) for name in names]

    def analysed(path, accession):
        os.link(path, incoming / f"{accession}.ndpi")
        wait_until(
            lambda: time.sleep(0.3) or clients[0].ListCases(search=accession, statuses=["to_read"])["cases"],
            300,
            "a slide",
        )
        return clients[0].case(clients[0].ListCases(search=accession)["cases"][0]["id"])

    def link():
        with database.writing() as session:
            return users.create_link(session, "bench", names[0], url)

    usual, crowded = (analysed(path, f"SLIDE-{letter}") for path, letter in zip(slides, "AB", strict=True))
    store_cases(database, case_count)
    analysis, alone, together = usual["scans"][0]["analysis"], defaultdict(list), defaultdict(list)
    reader = Reader(clients[0], case_count, analysis, alone, seed=0)
    for _ in range(SAMPLES):
        reader.work(pictures=2)
    for name, case in ("gallery visible", usual), ("gallery visible, 5,000 cells", crowded):
        alone[name] = [browser.gallery_visible_ms(link(), case["case"]["id"]) for _ in range(5)]
    for name, frames_ms in browser.frame_times_ms(link(), crowded["case"]["id"]).items():
        alone[f"frame, {name}, 5,000 cells"] = frames_ms

    stop = threading.Event()

    def read(seed):
        reader = Reader(clients[seed], case_count, analysis, together, seed)
        while not stop.wait(reader.rng.expovariate(1 / LOOKING_S)):
            reader.work(pictures=6)

    def keep_analysing():
        """The same file again, which keeps the workers busy without a pause."""
        scan_id, count = usual["scans"][0]["id"], 0
        while not stop.is_set():
            clients[0].RetryScan(scan_id=scan_id)
            wait_until(lambda: time.sleep(0.2) or clients[0].GetProgress(scan_id=scan_id)["progress"] == 1, 300, "it")
            count += 1
        return count

    with ThreadPoolExecutor(READERS + 1) as pool:
        runs = [pool.submit(keep_analysing), *(pool.submit(read, seed) for seed in range(READERS))]
        try:
            time.sleep(TOGETHER_S)
        finally:
            stop.set()
    analyses, *_ = [run.result() for run in runs]
    print(f"Analyses meanwhile: {analyses}. Cells on the crowded slide: {crowded['case']['ds_cells']}.", flush=True)
    return alone, together


def main():
    settings = {"SQLite": on_sqlite, "PostgreSQL": on_postgresql}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds data/")
    parser.add_argument("--slides", type=Path, help="a folder that keeps the simulated slides between runs")
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--on", action="append", choices=settings, help="by default, both")
    arguments, columns = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        slides = [(arguments.slides or Path(folder)) / name for name in SLIDES]
        for path in slides:
            if not path.exists():
                pool.submit(write_slide, path, SLIDES[path.name], arguments.shared).result()
        for name in arguments.on or settings:
            with settings[name](Path(folder)) as running:
                columns[f"{name}, one reader"], columns[f"{name}, ten"] = measure(*running, slides, arguments.cases)
    print(f"| Median / 95th percentile, ms | Target | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 2) + "|")
    missed = []
    for row in next(iter(columns.values())):
        figures = {name: np.percentile(times[row], [50, 95]) for name, times in columns.items() if row in times}
        missed += [f"{row} ({name})" for name, (_, slow) in figures.items() if slow > TARGETS_MS.get(row, np.inf)]
        cells = (f"{figures[name][0]:.0f} / {figures[name][1]:.0f}" if name in figures else "" for name in columns)
        print(f"| {row} | {TARGETS_MS.get(row, '')} | {' | '.join(cells)} |")
    sys.exit(f"Missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
