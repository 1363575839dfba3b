"""Guides: feedback laws that keep predicates above their funnels, for NumPy and JAX alike."""
