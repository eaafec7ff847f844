"""The settings' defaults, apart so that `--help` can show them without importing the readers."""

QUIET_S = 10.0
POLL_S = 2.0
PATIENCE_S = 900.0
HEARTBEAT_S = 60.0
SPECIMEN = "cervical"
