"""Arithmetic over named signals: the tree, its evaluation and its derivatives."""
