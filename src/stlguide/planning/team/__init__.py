"""Several robots: found in the problem, given their shares of the goals, and planned in turn."""
