"""Reports of a slide's result."""
