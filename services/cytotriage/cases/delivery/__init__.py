"""Delivery of released reports to other systems."""
