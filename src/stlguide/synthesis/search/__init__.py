"""The search over schedules and routes."""
