"""Review: the worklist, verdicts on cells, and signing."""
