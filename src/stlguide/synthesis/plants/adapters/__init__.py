"""Plants made from simulators. Each has `fit_to(problem)`, which `solve` calls before any trial."""
