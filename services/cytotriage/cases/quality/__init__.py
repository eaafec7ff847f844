"""The daily tally, and the figures for quality control."""
