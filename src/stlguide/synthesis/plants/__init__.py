"""Learning on a real plant, which can only be stepped forward from its start."""
