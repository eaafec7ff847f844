"""A reader for each slide format. `slides.opening` chooses among them, and says how to add one."""
