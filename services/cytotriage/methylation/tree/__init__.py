"""Model-based recursive partitioning with logistic leaves (Zeileis, Hothorn and Hornik, 2008)."""
