"""What `methylation tree` and `methylation discover panel` show."""
