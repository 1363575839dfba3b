"""With the schedule fixed, a smooth optimal control problem: solved for a batch at once."""
