"""The dashboard: plain ES modules and style sheets, which the API serves as they are."""
