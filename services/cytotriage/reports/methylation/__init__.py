"""The reports and terminal output of the `methylation` commands."""
