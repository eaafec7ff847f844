"""Trains the shipped networks. Needs the `train` extra."""
