"""Methylation plates, and their results on cases."""
