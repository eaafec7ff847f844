"""Rewrites the tables of docs/capacity.md from the figures in docs/benchmarks.md and the assumptions below."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
PAGE = REPOSITORY / "docs/capacity.md"
SLIDES_A_YEAR = 30_000, 10_000_000

WORKING_HOURS = 250 * 8
SLIDE_GB, DATABASE_KB_A_SLIDE, KEPT_YEARS = 1, 50, 10
CORES_A_POD, BUSY_SHARE = 1.5, 0.7
UPLINK_GBIT_PER_S = 1
# In US dollars. Storage is by the months that infra/storage.tf leaves a slide in each class.
STORAGE_MONTHS_AND_PRICES = (1, 0.02), (2, 0.01), (9, 0.004), (12 * (KEPT_YEARS - 1), 0.0012)
STANDING_A_MONTH = {
    "three steady nodes": 320,
    "Cloud SQL": 210,
    "GKE": 73,
    "the network and monitoring": 80,
    "Redis": 36,
}
SPOT_CORE_HOUR, GPU_NODE_HOUR, MILLION_REQUESTS, DATABASE_GB_MONTH = 0.015, 0.3, 5, 0.34

MEASURED_CORES = 2


@dataclass(frozen=True)
class Measurements:
    slides_an_hour: float
    slowdown: float
    """Of a slide that is both finer and more stained than the usual one."""
    requests_a_slide: float
    queue_s_a_scan: float
    stored_cases: float
    peak_mib: dict[str, int]

    @property
    def core_s_a_slide(self) -> float:
        return MEASURED_CORES * 3600 / self.slides_an_hour * self.slowdown


def read_measurements() -> Measurements:
    text = (REPOSITORY / "docs/benchmarks.md").read_text().replace("*", "")

    def figure(pattern: str) -> float:
        if not (match := re.search(pattern.replace(" ", r"\s"), text)):
            raise SystemExit(f"docs/benchmarks.md no longer has a figure that matches {pattern}")
        return float(match[1].replace(",", ""))

    usual, stained, fine = (
        figure(rf"\| {name}.ndpi \| 1 \| ([\d.]+)") for name in ("thinprep", "third-stained", "fine-0.23")
    )
    services = "tiler", "inference", "aggregator", "dispatcher"
    return Measurements(
        slides_an_hour=figure(r"\| The cluster \| ([\d,]+)"),
        slowdown=stained / usual * fine / usual,
        requests_a_slide=figure(r"\| three-planes.ndpi \| 1 \|(?:[^|]*\|){4} (\d+)"),
        queue_s_a_scan=figure(r"a scan takes (\d+) ms") / 1000,
        stored_cases=figure(r"stores ([\d,]+) cases"),
        peak_mib={name: int(figure(rf"\| The cluster \|.*\b{name} (\d+)")) for name in services},
    )


def rounded(number: float) -> str:
    """To two figures: the assumptions allow no more."""
    decimals = 1 - math.floor(math.log10(number))
    return f"{round(number, decimals):,.{max(decimals, 0)}f}"


def table(*rows: tuple[str, ...]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def needs(measured: Measurements, slides: int) -> dict[str, str]:
    cores = slides / WORKING_HOURS * measured.core_s_a_slide / 3600 / BUSY_SHARE
    costs = {
        "standing costs": 12 * sum(STANDING_A_MONTH.values()) / slides,
        "workers": cores * WORKING_HOURS * SPOT_CORE_HOUR / slides,
        "requests to storage": measured.requests_a_slide * MILLION_REQUESTS / 1e6,
        f"keeping it for {KEPT_YEARS} years": SLIDE_GB * sum(map(math.prod, STORAGE_MONTHS_AND_PRICES))
        + DATABASE_KB_A_SLIDE / 1e6 * 12 * KEPT_YEARS * DATABASE_GB_MONTH,
    }
    return {
        "Slides in a working hour": rounded(slides / WORKING_HOURS),
        "Cores for the workers": rounded(cores),
        "Tiler and inference pods together": str(max(2, math.ceil(cores / CORES_A_POD))),
        "Uploads, Mbit/s": rounded(slides / WORKING_HOURS * SLIDE_GB * 8000 / 3600),
        "Slides stored each year, TB": rounded(slides * SLIDE_GB / 1000),
        "The database's growth each year, GB": rounded(slides * DATABASE_KB_A_SLIDE / 1e6),
        **{f"$ a slide: {name}": rounded(cost) for name, cost in costs.items()},
        "**$ a slide in all**": f"**{rounded(sum(costs.values()))}**",
        "$ a slide more for each GPU that runs in working hours": rounded(GPU_NODE_HOUR * WORKING_HOURS / slides),
    }


def limits(measured: Measurements) -> list[tuple[float, str, str]]:
    scaling = (REPOSITORY / "k8s/keda/scaling.yaml").read_text()
    pods = sum(map(int, re.findall(r"\{name: (?:tiler|inference)\}\n.*\n  maxReplicaCount: (\d+)", scaling)))
    working_s = WORKING_HOURS * 3600
    return [
        (
            measured.stored_cases,
            "The worklist and search, within the first year",
            "Not a known limit: no more cases have been tried, and search reads them all. Measure first",
        ),
        (
            working_s * UPLINK_GBIT_PER_S / 8 / SLIDE_GB,
            f"One site's uplink of {UPLINK_GBIT_PER_S} Gbit/s",
            "Uploads run on into the night",
        ),
        (
            working_s * pods * CORES_A_POD * BUSY_SHARE / measured.core_s_a_slide,
            f"The {pods} tiler and inference pods that KEDA may start",
            "Raise `maxReplicaCount` in `k8s/keda/scaling.yaml`, and `max_nodes`",
        ),
        (
            working_s / measured.queue_s_a_scan,
            "The queue's own work, on two cores",
            "Raise `database_tier`",
        ),
    ]


def tables(measured: Measurements) -> dict[str, str]:
    columns = [needs(measured, slides) for slides in SLIDES_A_YEAR]
    standing = ", ".join(f"{name} ${price}" for name, price in STANDING_A_MONTH.items())
    storage = ", ".join(f"${price} for {months}" for months, price in STORAGE_MONTHS_AND_PRICES)
    return {
        "needs": table(
            ("Slides a year", *(f"{slides:,}" for slides in SLIDES_A_YEAR)),
            *((name, *(column[name] for column in columns)) for name in columns[0]),
        ),
        "limits": table(
            ("Slides a year", "What gives out", "Then"),
            *((rounded(slides), *words) for slides, *words in sorted(limits(measured))),
        ),
        "assumptions": table(
            ("Assumed", "Value"),
            ("Scanning", f"Evenly over {WORKING_HOURS:,} hours a year, one scan for each case"),
            ("A real slide's size", f"{SLIDE_GB} GB, and {DATABASE_KB_A_SLIDE} kB in the database"),
            (
                "Its analysis",
                f"{measured.core_s_a_slide:.0f} core-seconds: {measured.slowdown:.1f} times the cluster's usual slide, "
                "as if it were both `fine-0.23` and `third-stained`",
            ),
            ("Its requests", f"As for `three-planes`, all at ${MILLION_REQUESTS} a million"),
            ("A worker's pod", f"{CORES_A_POD} of the benchmark's cores, {BUSY_SHARE:.0%} busy"),
            ("Standing costs, a month", standing),
            ("Spot machines, an hour", f"${SPOT_CORE_HOUR} a core; ${GPU_NODE_HOUR:.2f} a node with a GPU"),
            ("A GB for a month", f"{storage} months, as it cools; ${DATABASE_GB_MONTH} in the database"),
        ),
    }


def current_page() -> str:
    page = PAGE.read_text()
    for name, text in tables(read_measurements()).items():
        before, mark, rest = page.partition(f"<!-- {name} -->\n")
        page = before + mark + text + re.sub(r"\A(\|.*\n?)*", "\n", rest)
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page())
