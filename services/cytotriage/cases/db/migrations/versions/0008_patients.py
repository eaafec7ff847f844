"""Gives users a full name, a title and a password, and cases an imported patient. Indexes the orders' patients."""

import sqlalchemy as sa
from alembic import op

from cytotriage.lis.order_details import patient_of
from cytotriage.lis.patients import search_keys

revision = "0008"
down_revision = "0007"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for name in "full_name", "title":
        op.add_column("users", sa.Column(name, sa.Text(), nullable=False, server_default=""))
    op.add_column("users", sa.Column("password_hash", sa.Text()))
    op.add_column("users", sa.Column("password_failures", INTEGER, nullable=False, server_default="0"))
    op.add_column("users", sa.Column("password_tried_at", sa.Double()))
    op.add_column("cases", sa.Column("imported_details", sa.LargeBinary()))
    keys = op.create_table(
        "patient_keys",
        sa.Column("key", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
        sa.Column("case_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_patient_keys_case_id")),
        sa.PrimaryKeyConstraint("key", "case_id", name=op.f("pk_patient_keys")),
    )
    op.create_index(op.f("ix_patient_keys_case_id"), "patient_keys", ["case_id"])
    orders = sa.table("orders", sa.column("case_id"), sa.column("state"), sa.column("request", sa.JSON))
    stored = op.get_bind().execute(sa.select(orders.c.case_id, orders.c.request).where(orders.c.state != "dropped"))
    found = {(key, case_id) for case_id, request in stored for key in search_keys(patient_of(request["echo"]))}
    op.bulk_insert(keys, [{"key": key, "case_id": case_id} for key, case_id in sorted(found)])
