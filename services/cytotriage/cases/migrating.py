"""Upgrades a database to this release: its schema, and then the status of every case."""

from pathlib import Path

from sqlalchemy import select

from cytotriage.cases.db.case_tables import Case, Status
from cytotriage.cases.db.database import REVISION, Database, batches, lock, stored_revision
from cytotriage.cases.status import refresh_cases

MIGRATIONS = Path(__file__).parent / "db" / "migrations"


def migrate_database(database: Database, revision: str = REVISION) -> None:
    """Upgrades in one transaction, so a failure leaves the database as it was."""
    with database.writing() as session:
        lock(session, "migration")
        if (former := stored_revision(session)) == revision:
            return
        from alembic import command, config  # slow to load, and rarely needed

        settings = config.Config(attributes={"connection": session.connection()})
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(settings, revision)
        if former and revision == REVISION:  # an earlier release may have derived the statuses by other rules
            case_ids = session.scalars(select(Case.id).where(Case.status != Status.EMPTY).order_by(Case.id)).all()
            for some in batches(case_ids):
                refresh_cases(session, some)
