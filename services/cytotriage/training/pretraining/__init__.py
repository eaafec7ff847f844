"""Makes the shipped model from drawn and re-stained cells."""
