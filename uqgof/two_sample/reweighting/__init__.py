"""Weights that make a simulation match the data."""
