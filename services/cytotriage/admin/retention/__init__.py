"""Erases records on request, and when their retention period ends."""
