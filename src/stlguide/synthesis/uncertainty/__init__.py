"""Noise, uncertain parameters and starts: the probability of success, and how to raise it."""
