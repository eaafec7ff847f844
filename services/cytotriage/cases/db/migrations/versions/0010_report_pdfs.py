"""Keeps the PDF of each report that is released from now on."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("signatures", sa.Column("pdf", sa.LargeBinary(), nullable=True))
