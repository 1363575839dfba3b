"""The search over routes and schedules: sketches, moves, repairs and bounds."""
