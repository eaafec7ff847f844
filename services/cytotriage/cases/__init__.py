"""Everything that the database stores about cases. Start with status.py, which shows a case's life."""
