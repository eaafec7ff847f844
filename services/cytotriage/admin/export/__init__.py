"""The research export: cases under keyed pseudonyms, in a folder that may leave the laboratory."""
