"""What can go wrong, and the seeded plan that says when it does."""

import random
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

FAULT_NAMES = {
    "unavailable",  # 503, with nothing done
    "reply_dropped",  # the work is done, then the connection closes
    "download_cut",  # half of the promised bytes arrive
    "download_flipped",
    "upload_corrupted",  # one byte of a chunk or multipart upload changes on its way in
    "session_expired",  # 404 from then on, as after a week
    "session_gone",  # 410 from then on, as when a session is lost sooner
    "rights_first",  # 403 rather than 412, for an object that exists and may not be replaced
    "policy_violated",  # 412 orgPolicyConstraintFailed, with nothing done
    "event_doubled",
    "event_delayed",  # so that later events overtake it
    "event_dropped",
}
CALL_KINDS = {
    "bucket_create",
    "bucket_get",
    "notification_create",
    "notification_list",
    "test_permissions",
    "upload_multipart",
    "upload_start",
    "upload_chunk",
    "upload_status",
    "upload_finish",  # only S3 has it
    "upload_cancel",
    "object_get",
    "download",
    "list",
    "delete",
    "event",
}


@dataclass(frozen=True)
class Call:
    kind: str
    bucket: str
    object_name: str = ""
    method: str = ""


@dataclass(frozen=True)
class Fault:
    """Strikes matching calls with `probability`, at most `count` times, once `after` of them have gone by."""

    name: str
    probability: float = 1.0
    count: int | None = None
    after: int = 0
    kind: str | None = None
    method: str | None = None
    bucket: str | None = None
    name_contains: str = ""
    delay_s: float = 1.0  # of a delayed event

    def __post_init__(self):
        if self.name not in FAULT_NAMES:
            raise ValueError(f"no fault is called {self.name}; choose from {sorted(FAULT_NAMES)}")
        if self.kind is not None and self.kind not in CALL_KINDS:
            raise ValueError(f"no kind of call is called {self.kind}; choose from {sorted(CALL_KINDS)}")

    def matches(self, call: Call) -> bool:
        if call.kind == "bucket_get" and self.kind is None and self.count is not None:
            return False  # each new client makes this call in the background, which would use up the count
        return (
            self.kind in (None, call.kind)
            and self.method in (None, call.method)
            and self.bucket in (None, call.bucket)
            and self.name_contains in call.object_name
        )


class FaultPlan:
    def __init__(self, on_fired: Callable[[str], None]):
        self._on_fired = on_fired
        self._lock = threading.Lock()
        self.replace([], seed=0)

    def replace(self, faults: Iterable[Fault], seed: int) -> None:
        with self._lock:
            # Dice of its own for each fault, so that adding one leaves the others' rolls alone.
            self._faults = [(fault, random.Random(f"{seed} {fault}"), Counter(matched=0, fired=0)) for fault in faults]

    def fires(self, name: str, call: Call) -> Fault | None:
        """Ask only where the fault can take effect: it is counted as having fired."""
        with self._lock:
            for fault, dice, tally in self._faults:
                if fault.name != name or not fault.matches(call) or tally["fired"] == fault.count:
                    continue
                tally["matched"] += 1
                if tally["matched"] > fault.after and dice.random() < fault.probability:
                    tally["fired"] += 1
                    self._on_fired(name)
                    return fault
        return None


def with_flipped_byte(content: bytes) -> bytes:
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]
