"""Fits an index of CpGs by the method of the WID-LO paper. Start at `discovery.discover_index`."""
