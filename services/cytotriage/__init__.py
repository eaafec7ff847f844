"""Finds p16/Ki-67 dual-stained cells in scanned cytology slides."""
