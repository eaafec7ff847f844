"""What a handler is given: who is calling, and the parts that it may use."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from cachetools import TTLCache

from cytotriage.cases import audit
from cytotriage.cases.db.database import Database
from cytotriage.cases.users import Person
from cytotriage.common.errors import Refusal, require


@dataclass(frozen=True)
class AppContext:
    """What every service has. Each adds its own parts."""

    database: Database
    public_url: str
    viewed: TTLCache[tuple[object, ...], bool] = field(
        init=False, default_factory=lambda: TTLCache(200_000, audit.SAME_VIEW_S)
    )
    viewed_lock: threading.Lock = field(init=False, default_factory=threading.Lock)


Parts = TypeVar("Parts", bound=AppContext)


@dataclass(frozen=True)
class RequestContext(Generic[Parts]):
    lab: Parts
    person: Person

    def require_unblinded(self, hidden: str) -> None:
        require(
            not self.person.is_blinded, f"Blinded mode hides {hidden}. Leave blinded mode first.", Refusal.NOT_READY
        )

    def audit_view(self, action: str, case_id: int | None = None, scan_id: str | None = None) -> None:
        """Before the reply, so that nothing is shown unless that is on record."""
        self._audit_new(action, [(case_id, scan_id)], lambda named, _: self.audit(named, case_id, scan_id))

    def audit_list(self, action: str, ids: Iterable[object]) -> None:
        self._audit_new(action, ids, lambda named, new: self.audit(named, None, None, shown=new))

    def audit(self, action: str, case_id: int | None, scan_id: str | None, **detail: object) -> None:
        with self.lab.database.writing() as session:
            audit.record(session, self.person.name, action, case_id, scan_id, **detail)

    def _audit_new(self, action: str, things: Iterable[object], record: Callable[[str, list[object]], None]) -> None:
        action += "_blinded" * self.person.is_blinded
        with self.lab.viewed_lock:
            new = [thing for thing in things if (self.person.name, action, thing) not in self.lab.viewed]
        if new:
            record(action, new)
            with self.lab.viewed_lock:
                self.lab.viewed.update({(self.person.name, action, thing): True for thing in new})
