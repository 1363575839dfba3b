"""Guides: feedback laws that keep predicates above their funnels. Written once, for NumPy and JAX."""
