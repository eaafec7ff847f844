"""The HTML reports of `methylation discover`."""
