"""The contexts that a handler is given: the application's shared objects, and the caller of one request."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from cachetools import TTLCache

from cytotriage.cases import audit
from cytotriage.cases.db.database import Database
from cytotriage.cases.users import Person


@dataclass(frozen=True)
class AppContext:
    """The objects that every service shares between requests. Each service adds its own in a subclass."""

    database: Database
    public_url: str
    viewed: TTLCache[tuple[object, ...], bool] = field(
        init=False, default_factory=lambda: TTLCache(200_000, audit.SAME_VIEW_S)
    )
    viewed_lock: threading.Lock = field(init=False, default_factory=threading.Lock)


App = TypeVar("App", bound=AppContext)


@dataclass(frozen=True)
class RequestContext(Generic[App]):
    app: App
    person: Person

    def audit_view(self, action: str, case_id: int | None = None, scan_id: str | None = None) -> None:
        """Audits a view, unless it repeats a recent one. Call it before replying, so that no view goes unrecorded."""
        self._audit_new(action, [(case_id, scan_id)], lambda named, _: self.audit(named, case_id, scan_id))

    def audit_list(self, action: str, ids: Iterable[object]) -> None:
        self._audit_new(action, ids, lambda named, new: self.audit(named, None, None, shown=new))

    def audit(self, action: str, case_id: int | None, scan_id: str | None, **detail: object) -> None:
        with self.app.database.writing() as session:
            audit.record(session, self.person.name, action, case_id, scan_id, **detail)

    def _audit_new(self, action: str, items: Iterable[object], record: Callable[[str, list[object]], None]) -> None:
        action += "_blinded" * self.person.is_blinded
        with self.app.viewed_lock:
            new = [item for item in items if (self.person.name, action, item) not in self.app.viewed]
        if new:
            record(action, new)
            with self.app.viewed_lock:
                self.app.viewed.update({(self.person.name, action, item): True for item in new})
