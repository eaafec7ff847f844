"""Turns uploads into work, and finds the work that was lost."""
