"""Reads and writes tables of beta values."""
