"""Marks and numbers the changes to cases. Every case starts as changed, so a client's first calls give them all."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("cases", sa.Column("is_changed", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("cases", sa.Column("change_number", INTEGER, nullable=False, server_default="0"))
    op.create_index("ix_cases_is_changed", "cases", ["is_changed"])
    op.create_index("ix_cases_change_number", "cases", ["change_number"])
