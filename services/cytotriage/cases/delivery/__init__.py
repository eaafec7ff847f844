"""The record of which reports have reached which other systems."""
