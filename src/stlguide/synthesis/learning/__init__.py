"""Guided PI2 as a method under the driver."""
