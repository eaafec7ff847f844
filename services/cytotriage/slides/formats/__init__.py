"""A reader for each slide format. `slides.opening` chooses among them."""
