"""The uploader's metrics. No label names a slide."""

from prometheus_client import Counter, Gauge

_PREFIX = "cytotriage_uploader_"

SCANS = Counter(_PREFIX + "scans", "Scans uploaded: whole, damaged or refused.", ["state"])
SENT_BYTES = Counter(_PREFIX + "sent_bytes", "Bytes of slides sent, resent ones included.")
FAILURES = Counter(_PREFIX + "failures", "Attempts that failed, and will be made again.", ["reason"])
VANISHED = Counter(_PREFIX + "vanished_slides", "Slides that left the folder before they were uploaded.")
PENDING = Gauge(_PREFIX + "pending_slides", "Slides in the folder that are not yet uploaded.")
OLDEST_PENDING = Gauge(_PREFIX + "oldest_pending_seconds", "How long the oldest of those has been known.")
LAST_POLL = Gauge(_PREFIX + "last_poll_timestamp_seconds", "When the folder was last listed.")
