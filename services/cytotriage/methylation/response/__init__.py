"""Fits a classifier of treatment response, from sequencing counts through arrays to a MassARRAY assay."""
