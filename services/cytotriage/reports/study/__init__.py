"""Formats an accuracy study as terminal text, HTML, CSV and SVG."""
