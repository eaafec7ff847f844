"""Erases cases and slides on request, and when their retention period ends."""
