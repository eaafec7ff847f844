"""A case's signed report: `document` puts it in words, which `pdf` and the dashboard lay out."""
