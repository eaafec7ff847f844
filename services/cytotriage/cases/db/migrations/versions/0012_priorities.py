"""Gives tasks a priority, and records when their messages were sent. The dispatcher sends those that are in flight."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("analyses", sa.Column("is_repeat", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("tasks", sa.Column("priority", INTEGER, nullable=False, server_default="1"))
    op.add_column("tasks", sa.Column("sent_at", sa.Double(), nullable=True))
    op.drop_index("ix_tasks_queue_state_analysis_id_id", "tasks")
    op.create_index("ix_tasks_queue_state_sent_at", "tasks", ["queue", "state", "sent_at"])
    op.create_index("ix_tasks_state_priority_analysis_id", "tasks", ["state", "priority", "analysis_id"])
    op.execute(
        "UPDATE analyses SET is_repeat = true WHERE id IN (SELECT analysis_id FROM tasks) AND EXISTS "
        "(SELECT 1 FROM analyses AS earlier WHERE earlier.scan_id = analyses.scan_id AND earlier.call IS NOT NULL)"
    )
    op.execute("UPDATE tasks SET priority = 2 WHERE analysis_id IN (SELECT id FROM analyses WHERE is_repeat)")
