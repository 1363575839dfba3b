"""Funnels: for each predicate, a curve in time that its margin has to stay above."""
