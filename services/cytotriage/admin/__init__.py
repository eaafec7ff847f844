"""An administrator's work on an installation: backup, retention, export, and training data from verdicts."""
