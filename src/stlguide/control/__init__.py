"""Feedback controllers and their file. Running one takes NumPy alone."""
