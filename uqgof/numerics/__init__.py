"""Numerical tools that the engine and the models share."""
