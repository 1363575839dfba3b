"""Dynamics, limits and regions."""
