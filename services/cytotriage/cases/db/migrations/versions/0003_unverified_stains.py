"""Corrects the machine's call on cases that were negative only because a passed control stood in for their stains.

No table changes. Signatures and reports keep the call that the signer saw.
"""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # A negative case takes its call from the latest analysis of its last scan, which is stored without the control.
    op.execute(
        """
        UPDATE cases SET machine_call = 'unsatisfactory', version = version + 1
        WHERE machine_call = 'negative' AND 'unsatisfactory' = (
            SELECT analyses.call FROM scans JOIN analyses ON analyses.scan_id = scans.id
            WHERE scans.case_id = cases.id AND analyses.call IS NOT NULL
            ORDER BY scans.scanned_at DESC, scans.received_at DESC, analyses.id DESC
            LIMIT 1
        )
        """
    )
