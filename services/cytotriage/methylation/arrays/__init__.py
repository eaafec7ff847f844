"""Infinium arrays: reads IDAT files and beta tables, normalises the betas, and estimates cell fractions."""
