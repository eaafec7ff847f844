"""An index of CpGs by the method of the WID-LO paper. `discovery.discover_index` does all of it."""
