"""The offline stage: examples and training for learned guides."""
