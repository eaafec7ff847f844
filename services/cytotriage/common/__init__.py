"""Errors, identifiers, file writing and other helpers that every package may import."""
