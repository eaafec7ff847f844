"""Reports of a model's training and evaluation."""
