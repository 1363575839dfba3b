"""Feedback laws that keep predicates above their funnels."""
