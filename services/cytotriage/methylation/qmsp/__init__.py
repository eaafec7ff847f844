"""Quantitative methylation-specific PCR: plates, their levels, and marker panels."""
