"""Gives scans, runs and users a version, lets a plate's positive be set aside, and makes every dash a hyphen."""

import re

import sqlalchemy as sa
from alembic import op

from cytotriage.v1.methylation_pb2 import ScoredPlate

revision = "0006"
down_revision = "0005"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212"


def upgrade() -> None:
    for table, first in ("scans", "0"), ("staining_runs", "1"), ("users", "1"):
        op.add_column(table, sa.Column("version", INTEGER, nullable=False, server_default=first))
    for name in "is_corrected", "is_dismissed":
        op.add_column("plate_positives", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    for table, name in ("scans", "other_barcode_sha256"), ("plates", "readings"):
        op.add_column(table, sa.Column(name, sa.Text()))
        op.create_index(op.f(f"ix_{table}_{name}"), table, [name])
    connection = op.get_bind()
    for plate_id in connection.scalars(sa.text("SELECT id FROM plates")).all():
        scored = connection.scalar(sa.text("SELECT scored FROM plates WHERE id = :id"), {"id": plate_id})
        values = {"id": plate_id, "readings": ScoredPlate.FromString(bytes(scored or b"")).readings_sha256}
        connection.execute(sa.text("UPDATE plates SET readings = :readings WHERE id = :id"), values)
    _use_plain_hyphens(connection, "staining_runs", "name")
    twins = _use_plain_hyphens(connection, "cases", "accession")
    for table, key in ("listed_slides", "run_id"), ("plate_positives", "plate_id"), ("disputes", "scan_id"):
        _use_plain_hyphens(connection, table, "accession", key, twins)
    _use_plain_hyphens(connection, "scans", "named_accession", "id", twins)


def _use_plain_hyphens(
    connection: sa.Connection, table: str, column: str, key: str = "", kept: frozenset[str] = frozenset()
) -> frozenset[str]:
    """Returns the values that stay, since both spellings are in use. Only a person may join two cases."""
    has_dash = " OR ".join(f"{column} LIKE '%{dash}%'" for dash in DASHES)
    same_key = f"AND twin.{key} = {table}.{key}" if key else ""
    rename = sa.text(
        f"UPDATE {table} SET {column} = :new WHERE {column} = :old"
        f" AND NOT EXISTS (SELECT 1 FROM {table} twin WHERE twin.{column} = :new {same_key})"
    )
    find = sa.text(f"SELECT DISTINCT {column} FROM {table} WHERE {has_dash}")
    for old in {*connection.scalars(find)} - kept:
        connection.execute(rename, {"old": old, "new": re.sub(f"[{DASHES}]", "-", old)})
    return frozenset(connection.scalars(find))
