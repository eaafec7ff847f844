"""Takes backups and restores them."""
