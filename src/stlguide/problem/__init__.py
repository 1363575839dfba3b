"""A problem, its parts, and what makes it well formed."""
