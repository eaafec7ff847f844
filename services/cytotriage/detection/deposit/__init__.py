"""Maps the deposit, and finds the places in it that could not be read."""
