"""The stages as plain functions: survey, tile, score, aggregate. analysis.py runs them in that order on one slide."""
