"""Methylation results, staining runs and the laboratory system."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_methylation()
    _add_laboratory_system()
    _add_staining_runs()
    _add_removals_and_restores()


def _add_methylation() -> None:
    op.add_column("cases", sa.Column("no_slide_reason", sa.Text()))
    op.add_column("cases", sa.Column("methylation_call", sa.Text()))
    op.add_column("signatures", sa.Column("attachment_ids", sa.Text(), nullable=False, server_default=""))
    flags = (
        ("cases", "is_methylation_simulated"),
        ("cases", "is_methylation_only"),
        ("signatures", "is_methylation_only"),
    )
    for table, name in flags:
        op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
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
        "plate_positives",
        sa.Column("accession", sa.Text(), nullable=False),
        sa.Column("plate_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["plate_id"], ["plates.id"], name=op.f("fk_plate_positives_plate_id")),
        sa.PrimaryKeyConstraint("accession", "plate_id", name=op.f("pk_plate_positives")),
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
        sa.Column("attached_at", sa.Double(), nullable=False),
        sa.Column("withdrawal", sa.LargeBinary()),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_attachments_case_id")),
        sa.ForeignKeyConstraint(["plate_id"], ["plates.id"], name=op.f("fk_attachments_plate_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_attachments")),
    )
    for column in "case_id", "plate_id", "readings":
        op.create_index(op.f(f"ix_attachments_{column}"), "attachments", [column])


def _add_staining_runs() -> None:
    op.create_table(
        "staining_runs",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("reagent_lot", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_staining_runs")),
        sa.UniqueConstraint("name", name=op.f("uq_staining_runs_name")),
    )
    op.create_table(
        "listed_slides",
        sa.Column("accession", sa.Text(), nullable=False),
        sa.Column("run_id", INTEGER, nullable=False),
        sa.Column("is_control", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["staining_runs.id"], name=op.f("fk_listed_slides_run_id")),
        sa.PrimaryKeyConstraint("accession", "run_id", name=op.f("pk_listed_slides")),
    )
    op.create_index(op.f("ix_listed_slides_run_id"), "listed_slides", ["run_id"])
    op.add_column("scans", sa.Column("run_id", INTEGER))
    for name in "is_run_listed", "is_control":
        op.add_column("scans", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index(op.f("ix_scans_run_id_is_control"), "scans", ["run_id", "is_control"])
    op.add_column("signatures", sa.Column("controls", sa.JSON()))


def _add_laboratory_system() -> None:
    op.add_column("announcements", sa.Column("case_id", INTEGER))
    op.add_column("announcements", sa.Column("state", sa.Text(), nullable=False, server_default="waiting"))
    op.add_column("announcements", sa.Column("is_claimed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("announcements", sa.Column("remark", sa.Text()))
    op.add_column("cases", sa.Column("ordered_at", sa.Double()))
    op.execute(
        "UPDATE announcements SET case_id = (SELECT case_id FROM signatures WHERE report_id = announcements.report_id)"
    )
    imports = "audit_events WHERE case_id = cases.id AND action IN ('import_add', 'import_update')"
    op.execute(f"UPDATE cases SET ordered_at = (SELECT min(at) FROM {imports}) WHERE is_imported")
    op.create_table(
        "orders",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("case_id", INTEGER, nullable=False),
        sa.Column("test", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("placer_number", sa.Text(), nullable=False),
        sa.Column("sent_at", sa.Double(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_orders_case_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_orders")),
    )
    op.create_table(
        "receipts",
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("control_id", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("refused_at", sa.Double()),
        sa.Column("problem", sa.Text()),
        sa.PrimaryKeyConstraint("fingerprint", name=op.f("pk_receipts")),
    )
    for table, columns in {
        "analyses": ["finished_at"],
        "announcements": ["case_id"],
        "attachments": ["attached_at"],
        "cases": ["ordered_at"],
        "orders": ["case_id", "state", "placer_number"],
        "receipts": ["refused_at"],
    }.items():
        for column in columns:
            op.create_index(op.f(f"ix_{table}_{column}"), table, [column])


def _add_removals_and_restores() -> None:
    op.add_column("scans", sa.Column("images_removed_at", sa.Double()))
    op.create_table(
        "removals",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("removal", sa.JSON(), nullable=False),
        sa.Column("is_finished", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_removals")),
    )
    op.create_index(op.f("ix_removals_is_finished"), "removals", ["is_finished"])
    op.create_table(
        "restores",
        sa.Column("restored_at", sa.Double(), nullable=False),
        sa.Column("first_case_id", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("restored_at", name=op.f("pk_restores")),
    )
