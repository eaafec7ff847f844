"""The `doctor` command's checks. Each yields diagnoses, and none changes the set-up."""
