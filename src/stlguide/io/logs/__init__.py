"""Reading recorded traces from files and data frames."""
