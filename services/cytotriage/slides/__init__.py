"""Slide files: readers, writers and the simulator."""
