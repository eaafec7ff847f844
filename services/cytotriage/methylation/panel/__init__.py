"""Searches for a panel of QMSP markers, by the method of doi:10.1186/s13148-023-01517-6."""
