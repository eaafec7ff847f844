"""Staining runs and their control slides."""
