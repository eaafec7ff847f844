"""Records each scan's DICOM series and files, and the scan that supersedes it. Stored scans have none of these."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("scans", sa.Column("series_sha256", sa.Text()))
    op.add_column("scans", sa.Column("size_bytes", sa.BigInteger().with_variant(sa.Integer(), "sqlite")))
    op.add_column("scans", sa.Column("file_checksums", sa.Text()))
    op.add_column("scans", sa.Column("superseded_by", sa.Text()))
    op.create_index(op.f("ix_scans_series_sha256"), "scans", ["series_sha256"])
