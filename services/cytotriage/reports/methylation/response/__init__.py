"""What `methylation discover response` writes and prints."""
