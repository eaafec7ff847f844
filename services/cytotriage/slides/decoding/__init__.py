"""Decodes only the parts of a slide that are asked for."""
