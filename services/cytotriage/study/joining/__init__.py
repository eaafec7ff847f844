"""Joins results of slides and of methylation to a study's table, by accession. Start in join.py."""
