"""Errors, budgets, executors and safe writing: what every layer needs and none owns."""
