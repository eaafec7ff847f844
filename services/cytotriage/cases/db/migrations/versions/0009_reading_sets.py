"""Adds reading sets."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "reading_sets",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("first_slide_count", INTEGER, nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("closed_at", sa.Double()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_reading_sets")),
        sa.UniqueConstraint("name", name=op.f("uq_reading_sets_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "set_slides",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("set_id", INTEGER, nullable=False),
        sa.Column("number", INTEGER, nullable=False),
        sa.Column("scan_id", sa.Text(), nullable=False),
        sa.Column("analysis_id", INTEGER, nullable=False),
        sa.Column("summary", sa.LargeBinary(), nullable=False),
        sa.Column("machine_call", sa.Text(), nullable=False),
        sa.Column("key_call", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_set_slides")),
        sa.ForeignKeyConstraint(["set_id"], ["reading_sets.id"], name=op.f("fk_set_slides_set_id")),
        sa.ForeignKeyConstraint(["scan_id"], ["scans.id"], name=op.f("fk_set_slides_scan_id")),
        sa.ForeignKeyConstraint(["analysis_id"], ["analyses.id"], name=op.f("fk_set_slides_analysis_id")),
    )
    op.create_table(
        "rounds",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("set_id", INTEGER, nullable=False),
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("is_assisted", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rounds")),
        sa.ForeignKeyConstraint(["set_id"], ["reading_sets.id"], name=op.f("fk_rounds_set_id")),
        sa.ForeignKeyConstraint(["reader"], ["users.name"], name=op.f("fk_rounds_reader")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "readings",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("round_id", INTEGER, nullable=False),
        sa.Column("slide_id", INTEGER, nullable=False),
        sa.Column("verdicts", sa.JSON(), nullable=False),
        sa.Column("call", sa.Text()),
        sa.Column("comment", sa.Text(), nullable=False),
        sa.Column("reading_s", sa.Double()),
        sa.Column("called_at", sa.Double()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_readings")),
        sa.ForeignKeyConstraint(["round_id"], ["rounds.id"], name=op.f("fk_readings_round_id")),
        sa.ForeignKeyConstraint(["slide_id"], ["set_slides.id"], name=op.f("fk_readings_slide_id")),
    )
    op.create_index("ix_rounds_set_id_reader_is_assisted", "rounds", ["set_id", "reader", "is_assisted"], unique=True)
    for table, columns in ("set_slides", ["set_id", "scan_id"]), ("readings", ["round_id", "slide_id"]):
        for column in columns:
            op.create_index(f"ix_{table}_{column}", table, [column])
