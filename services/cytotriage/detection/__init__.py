"""From an open slide to a result: survey, screen, score, aggregate."""
