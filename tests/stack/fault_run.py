"""Feeds slides through the whole cluster while breaking each part of it, and checks that no slide came to harm.

    python -m tests.stack.fault_run --slides 200 --seed 1

The seed sets the slides, the order of the faults and the emulator's dice. The processes' timing differs between runs.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import cytotriage
from cytotriage.pipeline.tasks import CANDIDATES, LEASE_S, MAX_FAILURES
from tests import planting
from tests.emulator import Emulator, Fault
from tests.emulator.s3 import S3Emulator
from tests.slides import builders
from tests.stack.cluster import SERVICES, Stack
from tests.stack.disruptions import Disruptions
from tests.stack.processes import SHORT_LEASE, json_lines, shorter_waits
from tests.stack.programs import install_minio
from tests.stack.servers import wait_until

MARKER = "Wilhelmina1961"
POISON_WIDTH_PX = 768
SLIDES_A_ROUND = 30
MIN_WORKERS = 4
STEADY_FAULTS = {
    "unavailable": 0.03,
    "reply_dropped": 0.03,
    "download_cut": 0.03,
    "download_flipped": 0.03,
    "upload_corrupted": 0.03,
}
EVENT_FAULTS = {"event_dropped": 0.15, "event_doubled": 0.3, "event_delayed": 0.3}


def write_slide(folder, index, seed):
    """Every twentieth is adequate, and wide enough to be shared out among tilers."""
    rng, suffix = random.Random(f"{seed} {index}"), ".svs" if index % 5 == 3 else ".ndpi"
    accession, is_wide = f"{MARKER}-{index}", index % 20 == 6
    spec = cytotriage.SlideSpec(
        diameter_mm=8 if is_wide else rng.uniform(0.8, 1.6),
        cells=6500 if is_wide else rng.randint(150, 500),
        ds_cells=0 if index % 40 == 6 else rng.choice([0, 0, 1, 3, 12]),
        single_stain_fraction=0.01 if is_wide else 0.05,
        planes=2 if index % 10 == 2 else 1,
        seed=rng.randrange(2**32),
        **{"barcode": accession, "label": f"{MARKER} of the label"} if suffix == ".ndpi" else {},
    )
    cytotriage.simulate(path := folder / f"{accession}{suffix}", spec)
    return path


def write_openslide_slide(folder, index):
    """OpenSlide alone reads transparent TIFF, so a tiler needs its disk for it."""
    pixels = planting.planes([planting.cell(300 + 7 * index, 1536)])[0]
    opaque = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    return builders.tiff(folder / f"{MARKER}-T{index}.tif", opaque, compression="zlib")


def run(folder, slide_count, seed, report=print, has_short_lease=False, storage=Emulator, workers=MIN_WORKERS):
    (source := folder / "source").mkdir()
    rounds = max(1, slide_count // SLIDES_A_ROUND)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        count = slide_count - rounds - 1
        slides = list(pool.map(write_slide, [source] * count, range(count), [seed] * count))
    for_the_cache = [write_openslide_slide(source, index) for index in range(rounds)]
    expected = {Path(result.pop("file")).name: result for result in json_lines("analyze", source)}
    poison = builders.ndpi(source / f"{MARKER}-P.ndpi", builders.picture(POISON_WIDTH_PX, 256))
    report(
        f"{len(expected) + 1} slides; analyze calls them {dict(Counter(each['call'] for each in expected.values()))}"
    )

    waits = SHORT_LEASE if has_short_lease else {}
    with Stack(folder / "stack", storage, **shorter_waits(waits)) as stack:
        for service in "dispatcher", *islice(cycle([*SERVICES[1:], "tiler"]), workers):
            stack.add(service, **{"CRASH_ON_WIDTH_PX": str(POISON_WIDTH_PX)} if service == "tiler" else {})
        stack.add_uploader("--quiet-s=0.2", "--poll-s=0.2", "--heartbeat-s=2", "--accession-pattern=.+")
        stack.wait_ready()
        steady = [Fault(name, chance) for name, chance in STEADY_FAULTS.items()]
        steady += [Fault(name, count=1) for name in STEADY_FAULTS]  # so that none is left to chance
        for name, chance in EVENT_FAULTS.items():
            steady += [Fault(name, chance, name_contains="manifests"), Fault(name, count=1, name_contains="manifests")]
        disruptions = Disruptions(stack, slides, for_the_cache, steady, seed)
        disruptions.feed_poison(poison)
        order = disruptions.all() * rounds
        random.Random(seed).shuffle(order)
        for disrupt in order:
            started = time.monotonic()
            evidence = disrupt()
            report(f"{disrupt.__name__}: {evidence} ({time.monotonic() - started:.0f} s)")
        disruptions.feed(len(slides))
        stack.wait_for_results(slide_count, 600)
        report(f"storage and event faults: {dict(stack.emulator.stats().faults_fired)}")
        check_slides(stack, expected, poison)
        check_traces(stack, disruptions, waits.get("pipeline.tasks.LEASE_S", LEASE_S), report)
        check_marker(stack, disruptions.redis_messages)


def check_slides(stack, expected, poison):
    """Lost, stuck, counted twice, or counted wrongly."""
    scans = json_lines("results", settings=stack.settings)
    assert sorted(scan["file"] for scan in scans) == sorted([*expected, poison.name])
    assert not json_lines("results", "--state=duplicate", settings=stack.settings)
    for scan in scans:
        assert (scan["accession"], scan["earlier_calls"]) == (Path(scan["file"]).stem.upper(), [])
        if scan["file"] == poison.name:
            assert (scan["state"], scan["error"]["reason"], "call" in scan) == ("failed", "worker_lost", False)
        else:
            wanted = expected[scan["file"]]
            assert {name: scan.get(name) for name in wanted} == wanted, scan.get("error")
    stack.emulator.set_faults()
    wait_until(lambda: not stack.objects(stack.cloud.work_bucket, CANDIDATES), 60, "the candidates' deletion")
    assert [stack.services["dispatcher"].metric(f"cytotriage_{name}") for name in ("database_up", "tasks")] == [1, 0]
    stack.wait_ready()


def check_traces(stack, disruptions, lease_s, report):
    """That the faults which run all the time struck too, and that every killed task soon ran again."""
    assert set(stack.emulator.stats().faults_fired) == {*STEADY_FAULTS, *EVENT_FAULTS}
    assert any(event["by"] == "listing" for event in stack.events("scan recorded"))
    assert 0 < len(stack.events("the service died, and starts again")) <= MAX_FAILURES
    delays_s = disruptions.restart_delays_s()
    report(f"{len(delays_s)} killed tasks ran again after {min(delays_s):.0f} to {max(delays_s):.0f} s")
    assert max(delays_s) < lease_s + 40


def check_marker(stack, redis_messages):
    stats = stack.emulator.stats()
    places = {
        **{f"the log of {name}": "".join(service.lines) for name, service in stack.services.items()},
        **{f"the metrics of {name}": service.get("/metrics")[1] for name, service in stack.services.items()},
        "the servers' logs": stack.postgres.log_path.read_text() + stack.redis.log_path.read_text(),
        "object keys": json.dumps(stats.objects_created),
        "Pub/Sub messages": repr(stats.messages),
        "Redis messages": "".join(redis_messages),
    }
    for place, text in places.items():
        assert len(text) > 100, f"nothing was seen of {place}"
        assert MARKER.lower() not in text.lower(), place


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slides", type=int, default=200, help=f"at least {SLIDES_A_ROUND}")
    parser.add_argument("--workers", type=int, default=MIN_WORKERS, help="processes, of which half are tilers")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the slides and logs")
    parser.add_argument("--s3", action="store_true", help="use a real S3 server and no Pub/Sub")
    arguments = parser.parse_args()
    if arguments.workers < MIN_WORKERS:
        parser.error(f"--workers must be at least {MIN_WORKERS}")
    if arguments.s3:
        install_minio()
    storage = S3Emulator if arguments.s3 else Emulator
    with tempfile.TemporaryDirectory() as folder:
        (kept := arguments.keep or Path(folder)).mkdir(parents=True, exist_ok=True)
        report = partial(print, flush=True)
        run(kept, arguments.slides, arguments.seed, report, storage=storage, workers=arguments.workers)
    print("No slide was lost, stuck or counted twice, and every result equals that of analyze.")


if __name__ == "__main__":
    main()
