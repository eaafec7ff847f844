"""Cases, scans, their analyses and tasks, and their review."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "announcements",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("report_id", sa.Text(), nullable=False),
        sa.Column("message", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("attempts", INTEGER, nullable=False),
        sa.Column("delivered_at", sa.Double(), nullable=True),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_announcements")),
    )
    op.create_index(op.f("ix_announcements_delivered_at_due_at"), "announcements", ["delivered_at", "due_at"])
    op.create_table(
        "audit_events",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("case_id", INTEGER, nullable=True),
        sa.Column("scan_id", sa.Text(), nullable=True),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit_events")),
    )
    op.create_index(op.f("ix_audit_events_actor_id"), "audit_events", ["actor", "id"])
    op.create_index(op.f("ix_audit_events_case_id"), "audit_events", ["case_id"])
    op.create_table(
        "cases",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("accession", sa.Text(), nullable=False),
        sa.Column("hpv_genotypes", sa.Text(), nullable=False),
        sa.Column("is_urgent", sa.Boolean(), nullable=False),
        sa.Column("is_imported", sa.Boolean(), nullable=False),
        sa.Column("is_expected", sa.Boolean(), nullable=False),
        sa.Column("version", INTEGER, nullable=False),
        sa.Column("claimed_by", sa.Text(), nullable=True),
        sa.Column("claimed_until", sa.Double(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("status_at", sa.Double(), nullable=False),
        sa.Column("rank", sa.Double(), nullable=False),
        sa.Column("machine_call", sa.Text(), nullable=True),
        sa.Column("ds_cells", INTEGER, nullable=True),
        sa.Column("signed_call", sa.Text(), nullable=True),
        sa.Column("action", sa.Text(), nullable=True),
        sa.Column("last_signer", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cases")),
        sa.UniqueConstraint("accession", name=op.f("uq_cases_accession")),
    )
    op.create_index(op.f("ix_cases_claimed_by"), "cases", ["claimed_by"])
    op.create_index(op.f("ix_cases_is_imported"), "cases", ["is_imported"])
    op.create_index(op.f("ix_cases_rank_id_accession_status"), "cases", ["rank", "id", "accession", "status"])
    op.create_index(op.f("ix_cases_status_rank_id"), "cases", ["status", "rank", "id"])
    op.create_table(
        "models",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("card", sa.JSON(), nullable=False),
        sa.Column("registered_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_models")),
    )
    op.create_table(
        "scanners",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("heard_at", sa.Double(), nullable=False),
        sa.Column("pending_slides", INTEGER, nullable=False),
        sa.Column("oldest_pending_s", INTEGER, nullable=False),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_scanners")),
    )
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("roles", sa.Text(), nullable=False),
        sa.Column("is_blinded", sa.Boolean(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_users")),
    )
    op.create_table(
        "credentials",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("secret_sha256", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["user"], ["users.name"], name=op.f("fk_credentials_user")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_credentials")),
        sa.UniqueConstraint("secret_sha256", name=op.f("uq_credentials_secret_sha256")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_credentials_user"), "credentials", ["user"])
    op.create_table(
        "scans",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("scanner", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("case_id", INTEGER, nullable=True),
        sa.Column("named_accession", sa.Text(), nullable=True),
        sa.Column("held", sa.Text(), nullable=True),
        sa.Column("is_dismissed", sa.Boolean(), nullable=False),
        sa.Column("duplicate_of", sa.Text(), nullable=True),
        sa.Column("slide_sha256", sa.Text(), nullable=True),
        sa.Column("manifest_sha256", sa.Text(), nullable=True),
        sa.Column("error_reason", sa.Text(), nullable=True),
        sa.Column("error_message", sa.Text(), nullable=True),
        sa.Column("scanned_at", sa.Double(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_scans_case_id")),
        sa.ForeignKeyConstraint(["duplicate_of"], ["scans.id"], name=op.f("fk_scans_duplicate_of")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_scans")),
    )
    op.create_index(op.f("ix_scans_case_id"), "scans", ["case_id"])
    op.create_index(op.f("ix_scans_held"), "scans", ["held"])
    op.create_index(op.f("ix_scans_received_at_id"), "scans", ["received_at", "id"])
    op.create_index(op.f("ix_scans_scanned_at"), "scans", ["scanned_at"])
    op.create_index(op.f("ix_scans_slide_sha256"), "scans", ["slide_sha256"])
    op.create_index(op.f("ix_scans_state_queued_at"), "scans", ["state", "queued_at"])
    op.create_table(
        "signatures",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("case_id", INTEGER, nullable=False),
        sa.Column("case_version", INTEGER, nullable=False),
        sa.Column("signer", sa.Text(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("call", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=True),
        sa.Column("comment", sa.Text(), nullable=False),
        sa.Column("amendment_reason", sa.Text(), nullable=False),
        sa.Column("is_blinded", sa.Boolean(), nullable=False),
        sa.Column("signed_at", sa.Double(), nullable=False),
        sa.Column("machine_call", sa.Text(), nullable=True),
        sa.Column("evidence", sa.JSON(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("report_id", sa.Text(), nullable=True),
        sa.Column("report", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_signatures_case_id")),
        sa.ForeignKeyConstraint(["signer"], ["users.name"], name=op.f("fk_signatures_signer")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_signatures")),
        sa.UniqueConstraint("report_id", name=op.f("uq_signatures_report_id")),
    )
    op.create_index(op.f("ix_signatures_case_id_case_version"), "signatures", ["case_id", "case_version"], unique=True)
    op.create_index(op.f("ix_signatures_signed_at"), "signatures", ["signed_at"])
    op.create_table(
        "analyses",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("scan_id", sa.Text(), nullable=False),
        sa.Column("model_digest", sa.Text(), nullable=False),
        sa.Column("options", sa.LargeBinary(), nullable=False),
        sa.Column("plan", sa.LargeBinary(), nullable=True),
        sa.Column("restarts", INTEGER, nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.Column("call", sa.Text(), nullable=True),
        sa.Column("ds_cells", INTEGER, nullable=True),
        sa.Column("brown_density", sa.Double(), nullable=True),
        sa.Column("red_density", sa.Double(), nullable=True),
        sa.Column("result", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(["model_digest"], ["models.digest"], name=op.f("fk_analyses_model_digest")),
        sa.ForeignKeyConstraint(["scan_id"], ["scans.id"], name=op.f("fk_analyses_scan_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_analyses")),
    )
    op.create_index(op.f("ix_analyses_scan_id"), "analyses", ["scan_id"])
    op.create_table(
        "disputes",
        sa.Column("scan_id", sa.Text(), nullable=False),
        sa.Column("accession", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["scan_id"], ["scans.id"], name=op.f("fk_disputes_scan_id")),
        sa.PrimaryKeyConstraint("scan_id", "accession", name=op.f("pk_disputes")),
    )
    op.create_index(op.f("ix_disputes_accession"), "disputes", ["accession"])
    op.create_table(
        "tasks",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("analysis_id", INTEGER, nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("first_band", INTEGER, nullable=False),
        sa.Column("band_count", INTEGER, nullable=False),
        sa.Column("candidates", sa.Text(), nullable=True),
        sa.Column("claim", sa.Text(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("attempts", INTEGER, nullable=False),
        sa.Column("failures", INTEGER, nullable=False),
        sa.Column("output", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["analysis_id"], ["analyses.id"], name=op.f("fk_tasks_analysis_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tasks")),
    )
    op.create_index(op.f("ix_tasks_analysis_id"), "tasks", ["analysis_id"])
    op.create_index(op.f("ix_tasks_claim"), "tasks", ["claim"])
    op.create_index(op.f("ix_tasks_queue_state_analysis_id_id"), "tasks", ["queue", "state", "analysis_id", "id"])
    op.create_table(
        "verdicts",
        sa.Column("analysis_id", INTEGER, nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("finding_id", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("x_px", INTEGER, nullable=False),
        sa.Column("y_px", INTEGER, nullable=False),
        sa.Column("plane", INTEGER, nullable=False),
        sa.Column("given_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["analysis_id"], ["analyses.id"], name=op.f("fk_verdicts_analysis_id")),
        sa.ForeignKeyConstraint(["user"], ["users.name"], name=op.f("fk_verdicts_user")),
        sa.PrimaryKeyConstraint("analysis_id", "user", "finding_id", name=op.f("pk_verdicts")),
    )
    _forbid_changes("signatures", "audit_events")


def _forbid_changes(*tables: str) -> None:
    if op.get_context().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION append_only() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'append only'; END$$"
        )
        for table in tables:
            changes = f"BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
            op.execute(f"CREATE TRIGGER append_only {changes} EXECUTE FUNCTION append_only()")
        return
    for table in tables:
        for change in "update", "delete":
            refuse = "BEGIN SELECT RAISE(ABORT, 'append only'); END"
            op.execute(f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} {refuse}")
