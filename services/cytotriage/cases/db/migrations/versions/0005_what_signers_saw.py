"""Records which signature knew of each confirmed cell and positive plate, and gives verdicts a version.

For stored rows, the times are the only record of what a signer knew.
"""

import sqlalchemy as sa
from alembic import op

from cytotriage.v1.methylation_pb2 import PlateSummary

revision = "0005"
down_revision = "0004"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("verdicts", sa.Column("version", sa.Text(), nullable=False, server_default=""))
    op.add_column("verdicts", sa.Column("seen_by_signature_id", INTEGER))
    op.add_column("plate_positives", sa.Column("seen_by_signature_id", INTEGER))
    op.add_column("signatures", sa.Column("draft_digest", sa.Text()))
    # A negative without a comment has not answered a confirmed cell, even one that was confirmed before it.
    op.execute(
        """
        UPDATE verdicts SET seen_by_signature_id = (
            SELECT max(signatures.id) FROM analyses
            JOIN scans ON scans.id = analyses.scan_id JOIN signatures ON signatures.case_id = scans.case_id
            WHERE analyses.id = verdicts.analysis_id AND signed_at >= verdicts.given_at AND comment <> ''
        ) WHERE verdict = 'confirmed'
        """
    )
    mark_seen = sa.text(
        """
        UPDATE plate_positives SET seen_by_signature_id = (
            SELECT max(signatures.id) FROM cases JOIN signatures ON signatures.case_id = cases.id
            WHERE cases.accession = plate_positives.accession AND signed_at >= :uploaded_at
        ) WHERE plate_id = :plate_id
        """
    )
    connection = op.get_bind()
    for plate_id, summary in connection.execute(sa.text("SELECT id, summary FROM plates")).all():
        uploaded_at = PlateSummary.FromString(summary).uploaded_at.ToMilliseconds() / 1000
        connection.execute(mark_seen, {"plate_id": plate_id, "uploaded_at": uploaded_at})
