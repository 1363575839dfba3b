"""From a problem to a verified controller."""
