"""Quantitative methylation-specific PCR: reads plates, checks their controls, and computes methylation levels."""
