"""Times the cluster and `serve` beside `analyze`, and measures what a slide costs in storage traffic and memory."""

import argparse
import hashlib
import os
import re
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import psutil

from benchmarks.speed import MAX_MEMORY_MIB, USUAL
from benchmarks.speed_slides import write_slide
from cytotriage.runtime.storage.bucket_store import BucketStore
from cytotriage.runtime.storage.manifest import MANIFESTS, to_json
from cytotriage.slides.simulator import SlideSpec
from tests.stack.cluster import SERVICES, Stack
from tests.stack.processes import ServiceProcess, json_lines
from tests.stack.servers import wait_until
from tests.stack.uploads import manifest_of, put_files

MIN_SHARE_OF_ANALYZE = 0.85
MAX_BYTES_RATIO, MAX_REQUESTS = 1.3, 300
MAX_BACKLOG_SLOWDOWN = 1.15  # what two runs of the same thing may differ by
ROUNDS, COPIES, TIMED_SCANS = 3, 4, 200
SLIDES = {f"usual-{seed}.ndpi": replace(USUAL, seed=seed) for seed in (41, 42, 43)}
OTHERS = {
    "thinprep.svs": USUAL,
    "third-stained.ndpi": replace(USUAL, single_stain_fraction=0.075),
    "three-planes.ndpi": replace(USUAL, planes=3),
    "fine-0.23.ndpi": replace(USUAL, mpp=0.23),
}
TINY = SlideSpec(diameter_mm=0.5, cells=40, ds_cells=1)


@contextmanager
def started_stack(services, *worker_arguments):
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as stack:
        os.environ.update(stack.emulator.env)
        for service in services:
            stack.add(service, *worker_arguments)
        stack.wait_ready()
        yield stack


def staged(stack, paths, **fields):
    """Uploads the files, and gives what then releases their manifests."""
    store = BucketStore(stack.cloud.bucket)
    scan_ids = [put_files(store, path) for path in paths]
    manifests = [to_json(manifest_of(path, file=name, **fields)) for name, path in zip(scan_ids, paths, strict=True)]
    return lambda: [store.create(MANIFESTS + name, content) for name, content in zip(scan_ids, manifests, strict=True)]


def analysed(service):
    return service.events("scan analysed")


def time_stack(stack, release, count):
    """Watches the aggregator's log, since polling the database would take time from the workers."""
    aggregator = stack.services["aggregator"]
    wanted, started = len(analysed(aggregator)) + count, time.perf_counter()
    release()
    wait_for_lines(aggregator, wanted)
    return time.perf_counter() - started


def wait_for_lines(service, wanted, message="scan analysed"):
    seen = count = 0
    give_up_at = time.monotonic() + 900
    while count < wanted:
        assert time.monotonic() < give_up_at, f"{count} of {wanted}: {message}"
        time.sleep(0.02)
        lines = service.lines[seen:]
        seen, count = seen + len(lines), count + sum(message in line for line in lines)


def wait_for_deletion(stack):
    """So that its requests are counted. Gives the number of candidate objects."""
    bucket = stack.cloud.work_bucket
    objects = len(stack.emulator.stats().objects_created[bucket])
    wait_until(lambda: stack.emulator.stats().traffic(bucket, "delete").requests >= objects, 60, "their deletion")
    return objects


def peak_mib(service):
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in service.family)
    return sum(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) / 1024


def cpu_s(process):
    """Of a process and all that it started, running or ended."""
    parent = psutil.Process(process.pid)
    return sum(sum(each.cpu_times()[:4]) for each in [parent, *parent.children(recursive=True)])


def cpu_of_stack(stack):
    parts = stack.services | {"PostgreSQL": stack.postgres, "Redis": stack.redis, "the emulator": stack.emulator}
    return Counter({name: cpu_s(part.process) for name, part in parts.items()})


def time_serve(paths):
    """From the first file's appearing, so with the check, the checksums and the copy."""
    with tempfile.TemporaryDirectory(dir=paths[0].parent.parent) as folder:
        data = Path(folder) / "data"
        with ServiceProcess(["serve", "--data", data, "--quiet-s=0.5"], {}, Path(folder) / "serve.log") as serve:
            serve.wait_ready()
            started, used_s = time.perf_counter(), cpu_s(serve.process)
            for path in paths:
                os.link(path, data / "incoming" / path.name)
            wait_for_lines(serve, len(paths))
            return time.perf_counter() - started, cpu_s(serve.process) - used_s, peak_mib(serve)


def throughput(make, folder):
    (batch := folder / "batch").mkdir()
    for name in SLIDES:
        for copy in range(COPIES):
            os.link(make(name), batch / f"{copy}-{name}")
    paths, seconds = sorted(batch.iterdir()), {"analyze": [], "stack": [], "serve": []}
    used_s, used_by_part_s = Counter(), Counter()
    with started_stack(SERVICES) as stack:
        for _ in range(ROUNDS):
            started, before_s = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            expected = json_lines("analyze", batch)
            seconds["analyze"].append(time.perf_counter() - started)
            used_s["analyze"] += sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
            release, before = staged(stack, paths), cpu_of_stack(stack)
            seconds["stack"].append(time_stack(stack, release, len(paths)))
            used_by_part_s += cpu_of_stack(stack) - before
            serve_s, serve_cpu_s, serve_mib = time_serve(paths)
            used_s["serve"] += serve_cpu_s
            seconds["serve"].append(serve_s)
        cells = {result["slide"]["sha256"]: result["cells"] for result in expected}
        assert all(scan["cells"] == cells[scan["slide"]["sha256"]] for scan in stack.scans())
        memory = {name: peak_mib(service) for name, service in stack.services.items()} | {"serve": serve_mib}
    rates = {name: 3600 * len(paths) / statistics.median(each) for name, each in seconds.items()}
    print("| Setting | Slides an hour | Share of analyze | Each round, s |\n|---|---|---|---|")
    for name, rate in rates.items():
        print(
            f"| {name} | {rate:,.0f} | {rate / rates['analyze']:.0%} | {', '.join(f'{s:.1f}' for s in seconds[name])} |"
        )
    print("Peak MiB:", ", ".join(f"{name} {mib:.0f}" for name, mib in memory.items()))
    used_s["stack"] = used_by_part_s.total()
    for title, used in ("CPU s a slide:", used_s), ("Of the stack's:", used_by_part_s):
        print(title, ", ".join(f"{name} {each_s / ROUNDS / len(paths):.2f}" for name, each_s in used.items()))
    for name in "stack", "serve":
        yield f"throughput of {name}", rates[name] >= MIN_SHARE_OF_ANALYZE * rates["analyze"]
    yield "memory", max(memory.values()) <= MAX_MEMORY_MIB


def storage(make, folder):
    """With eight tilers of one thread, a slide's tasks find nothing in a cache."""
    usual = next(iter(SLIDES))
    cases = [(usual, 1, False), (usual, 8, False), *((name, 1, False) for name in OTHERS), (usual, 1, True)]
    print("| Slide | MB | Tilers | Seconds | Slide read | Candidates | All downloads | Requests | Objects ", end="")
    print("| Longest task, s | Tiler, MiB | Inference, MiB |\n" + "|---" * 12 + "|")
    for name, tilers, exhaustive in cases:
        path = make(name)
        with started_stack([*SERVICES, *["tiler"] * (tilers - 1)], *["--threads=1"] * (tilers > 1)) as stack:
            release = staged(stack, [path], options={"exhaustive": exhaustive})
            stack.emulator.reset_stats()
            seconds = time_stack(stack, release, 1)
            objects = wait_for_deletion(stack)
            stats, size_bytes = stack.emulator.stats(), path.stat().st_size
            slide, work = (stats.traffic(bucket) for bucket in (stack.cloud.bucket, stack.cloud.work_bucket))
            longest_s = max(task["seconds"] for each in stack.services.values() for task in each.events("task ended"))
            memory = [peak_mib(stack.services[kind]) for kind in ("tiler", "inference")]
        ratio, requests = (slide.bytes_out + work.bytes_out) / size_bytes, slide.requests + work.requests
        print(
            f"| {name}{', exhaustive' * exhaustive} | {size_bytes / 1e6:.0f} | {tilers} | {seconds:.1f} "
            f"| {slide.bytes_out / size_bytes:.2f}× | {work.bytes_in / size_bytes:.2f}× | {ratio:.2f}× | {requests} "
            f"| {objects} | {longest_s:.1f} | {memory[0]:.0f} | {memory[1]:.0f} |",
            flush=True,
        )
        yield f"memory for {name}", max(memory) <= MAX_MEMORY_MIB
        if name == usual and not exhaustive:
            yield f"storage with {tilers} tilers", ratio <= MAX_BYTES_RATIO and requests <= MAX_REQUESTS


def backlog(make, folder):
    """The slides are tiny, so that the queue's own cost is most of what is timed."""
    path, costs = make("tiny.ndpi"), []
    manifest = manifest_of(path)
    print("| Scans waiting | Recording, ms each | Analysing, ms each | /metrics, ms |\n|---|---|---|---|")
    for count in TIMED_SCANS, 10_000:
        with started_stack(["dispatcher"]) as stack:
            store, dispatcher = BucketStore(stack.cloud.bucket), stack.services["dispatcher"]

            def upload(index, store=store):
                own = type(manifest)()
                own.CopyFrom(manifest)
                own.file = own.accession = str(index)
                own.sha256 = hashlib.sha256(own.file.encode()).hexdigest()  # as if each were another slide
                store.create(MANIFESTS + put_files(store, path), to_json(own))

            dispatcher.stop()
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(upload, range(count)))
            dispatcher.start()
            wait_for_lines(dispatcher, count, "scan recorded")
            started = time.perf_counter()
            assert dispatcher.metric("cytotriage_scans", state="waiting") == count
            scrape_ms = 1000 * (time.perf_counter() - started)
            for service in SERVICES[:0:-1]:
                stack.add(service).wait_ready()
            wait_for_lines(stack.services["aggregator"], TIMED_SCANS)
            costs.append(gap_ms(analysed(stack.services["aggregator"])[20:TIMED_SCANS]))
            recording_ms = gap_ms(dispatcher.events("scan recorded")[-TIMED_SCANS:])
        print(f"| {count:,} | {recording_ms:.1f} | {costs[-1]:.0f} | {scrape_ms:.0f} |", flush=True)
    yield "backlog", costs[1] <= MAX_BACKLOG_SLOWDOWN * costs[0]


def gap_ms(events):
    first, last = (datetime.fromisoformat(events[index]["time"]) for index in (0, -1))
    return 1000 * (last - first).total_seconds() / (len(events) - 1)


def main():
    parts = {part.__name__: part for part in (throughput, storage, backlog)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds data/")
    parser.add_argument("--part", action="append", choices=parts, help="by default, all")
    parser.add_argument("--slides", type=Path, help="a folder that keeps the simulated slides between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:

        def make(name):
            path = (arguments.slides or Path(folder)) / name
            if not path.exists():
                pool.submit(write_slide, path, (SLIDES | OTHERS).get(name, TINY), arguments.shared).result()
            return path

        missed = [name for part in arguments.part or parts for name, met in parts[part](make, Path(folder)) if not met]
    sys.exit(f"Missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
