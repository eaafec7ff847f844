"""Ties a work bucket to one cluster.

Two clusters on one would delete each other's candidates, and repeat each other's erasures on their own patients.
"""

from pydantic import BaseModel, ValidationError
from sqlalchemy import delete, select

from cytotriage.admin.installation import Installation
from cytotriage.cases.db.database import lock
from cytotriage.cases.db.record_tables import DatabaseId
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.runtime.storage.manifest import new_id
from cytotriage.runtime.storage.store import StoredCopyError

OWNER = "owner.json"
_TAKEN = "Another cluster uses this work bucket. Give each cluster a work bucket of its own."


class _Owner(BaseModel):
    database_id: str
    slide_bucket: str


def claim_work_bucket(installation: Installation) -> None:
    """Marks the work bucket as this cluster's. It is refused if another cluster has marked it first."""
    with installation.database.writing() as session:
        lock(session, "database id")
        if not (database_id := session.scalar(select(DatabaseId.id))):
            session.add(DatabaseId(id=(database_id := new_id())))
    owner = _Owner(database_id=database_id, slide_bucket=installation.bucket)
    installation.work.create(OWNER, owner.model_dump_json().encode())
    require_own_work_bucket(installation)


def require_own_work_bucket(installation: Installation) -> None:
    if owner := _read_owner(installation):
        with installation.database.reading() as session:
            is_own = owner.database_id == session.scalar(select(DatabaseId.id))
        fix = "If this database replaces the one that used both buckets, run `cytotriage restore --in-place`."
        require(is_own, f"{_TAKEN} {fix}" if owner.slide_bucket == installation.bucket else _TAKEN, Refusal.CONFLICT)


def require_may_restore(installation: Installation, *, is_live: bool) -> None:
    """Refuses a restore into buckets that are in use, unless it replaces that cluster's own database."""
    if owner := _read_owner(installation):
        require(owner.slide_bucket == installation.bucket, _TAKEN, Refusal.CONFLICT)
        fix = "To practise, give new buckets. To replace that cluster's database, give --live."
        require(is_live, f"A cluster uses this work bucket. {fix}", Refusal.CONFLICT)


def take_owners_id(installation: Installation) -> None:
    """Gives a restored database the work bucket's owner id. With new buckets it has none, so cannot use the old."""
    owner = _read_owner(installation)
    with installation.database.writing() as session:
        session.execute(delete(DatabaseId))
        if owner:
            session.add(DatabaseId(id=owner.database_id))


def _read_owner(installation: Installation) -> _Owner | None:
    try:
        return _Owner.model_validate_json(installation.work.read(OWNER))
    except StoredCopyError:
        return None
    except ValidationError:
        raise RefusedError(Refusal.CORRUPT, f"{OWNER} in the work bucket is damaged. Delete it.") from None
