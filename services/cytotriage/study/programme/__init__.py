"""Quality control of a reading programme."""
