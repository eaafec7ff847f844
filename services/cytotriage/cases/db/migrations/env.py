"""Alembic's entry point. `migrate_database` hands it a connection that is already in a transaction."""

from alembic import context

from cytotriage.cases.db.review_tables import User

context.configure(context.config.attributes["connection"], target_metadata=User.metadata, render_as_batch=True)
context.run_migrations()
