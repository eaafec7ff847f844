"""Scans: how each is recorded, joins a case and is analysed."""
