"""Methylation results, staining runs and the laboratory system."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_methylation()


def _add_methylation() -> None:
    op.add_column("cases", sa.Column("no_slide_reason", sa.Text()))
    op.add_column("cases", sa.Column("methylation_call", sa.Text()))
    op.add_column("signatures", sa.Column("attachment_ids", sa.Text(), nullable=False, server_default=""))
    for table in "cases", "signatures":
        op.add_column(table, sa.Column("is_methylation_only", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "plates",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("summary", sa.LargeBinary(), nullable=False),
        sa.Column("scored", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_plates")),
        sa.UniqueConstraint("digest", name=op.f("uq_plates_digest")),
    )
    op.create_table(
        "attachments",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("case_id", INTEGER, nullable=False),
        sa.Column("plate_id", INTEGER, nullable=False),
        sa.Column("readings", sa.Text(), nullable=False),
        sa.Column("wells", sa.Text(), nullable=False),
        sa.Column("model_name", sa.Text(), nullable=False),
        sa.Column("call", sa.Text()),
        sa.Column("result", sa.LargeBinary(), nullable=False),
        sa.Column("withdrawal", sa.LargeBinary()),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_attachments_case_id")),
        sa.ForeignKeyConstraint(["plate_id"], ["plates.id"], name=op.f("fk_attachments_plate_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_attachments")),
    )
    for column in "case_id", "plate_id", "readings":
        op.create_index(op.f(f"ix_attachments_{column}"), "attachments", [column])
