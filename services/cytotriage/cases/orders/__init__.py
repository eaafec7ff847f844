"""Orders, from a spreadsheet or from the laboratory system."""
