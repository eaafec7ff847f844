"""The report of a reading set."""
