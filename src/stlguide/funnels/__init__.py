"""Funnels: curves that the predicates must stay above."""
