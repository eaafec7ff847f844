"""Scores methylation assays for callers, and attaches plates to cases."""
