"""Periodically finds new uploads, tasks whose worker was lost, and candidates that can be deleted."""

import time

from cytotriage.apps.dispatcher.intake import Intake
from cytotriage.cases.db.database import Database
from cytotriage.common.errors import TransientError
from cytotriage.pipeline import tasks
from cytotriage.pipeline.tasks import CANDIDATES, RENEW_EVERY_S, WORKER_LOST, Notify, commit
from cytotriage.runtime.service import PeriodicTask
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import HEARTBEATS, MANIFESTS, NOTICES
from cytotriage.runtime.storage.store import Store

_PAGE = 1000  # one request
_LIST_EVERY_S = 10
_LIST_NOTICES_EVERY_S = 2


class Reconciler:
    def __init__(self, database: Database, slides: Store, work: Store, intake: Intake, notify: Notify) -> None:
        self._database, self._slides, self._work, self._intake, self._notify = database, slides, work, intake, notify
        self._reachable_since = time.monotonic()
        self._next_name, self._is_catching_up = "", True
        self._listed: list[str] = []

    def periodic_tasks(self, *, has_events: bool = False) -> list[PeriodicTask]:
        return [
            PeriodicTask(self.requeue_lost_tasks, 1),
            PeriodicTask(self.find_new_uploads, _LIST_EVERY_S if has_events else _LIST_NOTICES_EVERY_S),
            PeriodicTask(self.find_uploads, _LIST_EVERY_S),
            PeriodicTask(self.delete_spent_candidates, _LIST_EVERY_S),
        ]

    def requeue_lost_tasks(self) -> None:
        try:
            with self._database.reading() as session:
                claims = tasks.lapsed_claims(session)
        except TransientError:
            self._reachable_since = time.monotonic()
            raise
        # While the database was away, living workers could not renew their leases either.
        if time.monotonic() - self._reachable_since > 2 * RENEW_EVERY_S:
            for claim in claims:
                commit(self._database, self._notify, claim, WORKER_LOST, if_lapsed=True)

    def find_new_uploads(self) -> bool:
        """Records the scans that uploaders have left notices of. Its cost depends on the new scans alone."""
        return self._intake.record_notices(self._slides.names(NOTICES, limit=_PAGE)) == _PAGE

    def find_uploads(self) -> bool:
        """Compares one page of all manifests with the database, and records the heartbeats.

        It finds the scans that have no notice, as after a restore or from an earlier release's uploader. Returns True
        to be run again at once: during the first pass, and during any pass that finds new scans.
        """
        names = self._next_page()  # it moves on first, so that one bad object cannot hold up the rest
        is_last_page = not (self._listed or self._next_name)
        has_found = self._intake.record(names, "listing") > 0
        self._is_catching_up = (self._is_catching_up or has_found) and not is_last_page
        if not self._is_catching_up:
            self._intake.record(self._slides.names(HEARTBEATS, limit=_PAGE), "listing")
        return self._is_catching_up

    def _next_page(self) -> list[str]:
        if not self._listed:
            # A folder can only be listed whole, so it is listed once for all its pages.
            limit = None if isinstance(self._slides, FolderStore) else _PAGE
            self._listed = self._slides.names(MANIFESTS, start=self._next_name, limit=limit)
            self._next_name = self._listed[-1] if len(self._listed) == limit else ""
        page, self._listed = self._listed[:_PAGE], self._listed[_PAGE:]
        return page

    def delete_spent_candidates(self) -> None:
        delete_spent_candidates(self._database, self._work)


def delete_spent_candidates(database: Database, work: Store) -> None:
    if names := work.names(CANDIDATES):
        with database.reading() as session:
            spent = tasks.spent_candidates(session, names)
        for name in spent:
            work.delete(name)
