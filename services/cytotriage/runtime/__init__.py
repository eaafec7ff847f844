"""What every service needs: settings, logs, probes, start-up and shutdown, and object storage."""
