"""`cytotriage methylation`. Importing a module adds its commands."""

from cytotriage.cli.methylation import arrays, index, panel, plates, response, score
from cytotriage.cli.methylation.groups import methylation

__all__ = ["arrays", "index", "methylation", "panel", "plates", "response", "score"]
