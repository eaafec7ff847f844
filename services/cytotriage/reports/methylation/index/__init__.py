"""The report of `methylation discover index`."""
