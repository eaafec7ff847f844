"""Keeps the methylation models, tells a practice restore from a live one, and gives the database an id."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("restores", sa.Column("is_practice", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "database_id",
        sa.Column("id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_database_id")),
    )
    op.create_table(
        "methylation_models",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("is_in_use", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_methylation_models")),
    )
