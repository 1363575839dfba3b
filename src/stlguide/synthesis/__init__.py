"""One driver from a problem to a `Solution`, and the methods that run under it."""
