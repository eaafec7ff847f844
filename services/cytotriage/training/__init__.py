"""Trains, calibrates, locks and evaluates slide models. Training needs the `train` extra."""
