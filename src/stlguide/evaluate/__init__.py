"""Running a controller and judging what it did: rollouts, the judge, Monte Carlo."""
