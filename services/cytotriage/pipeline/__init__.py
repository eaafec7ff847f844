"""Runs the stages as tasks. Start with stages.py, which gives their order."""
