"""Systems, their limits, and the `Dynamics` protocol behind which they are integrated."""
