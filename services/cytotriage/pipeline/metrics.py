"""The Prometheus metrics that each process counts for itself. No label names a scan."""

from prometheus_client import Counter, Histogram

STAGE_SECONDS = Histogram(
    "cytotriage_stage_seconds", "Time that one task took.", ["stage"], buckets=(0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 60, 300)
)
TURNAROUND_SECONDS = Histogram(
    "cytotriage_turnaround_seconds", "From queueing to result.", buckets=(5, 15, 30, 60, 180, 600, 1800, 3600, 14400)
)
RETRIES = Counter("cytotriage_task_setbacks", "Failed attempts at a task that will be tried again.", ["reason"])
FAILURES = Counter("cytotriage_scan_failures", "Scans that ended without a result.", ["state", "reason"])
CALLS = Counter("cytotriage_calls", "Results, for the positivity of each scanner.", ["scanner", "call"])
RECORDED = Counter("cytotriage_scans_recorded", "New scans, by how they were found.", ["source"])
