"""The default settings, in their own module so that `--help` does not import the slide readers."""

QUIET_S = 10.0
POLL_S = 2.0
PATIENCE_S = 900.0
HEARTBEAT_S = 60.0
SPECIMEN = "cervical"
