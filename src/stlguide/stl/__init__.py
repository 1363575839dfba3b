"""Signal temporal logic: formulas, their text and their meaning."""
