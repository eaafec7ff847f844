"""A reading programme's quality report and daily tally. Only the report's files need Matplotlib."""
