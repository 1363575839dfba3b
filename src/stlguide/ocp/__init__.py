"""Smooth optimal control problems, solved in batches by an interior-point method. No STL here."""
