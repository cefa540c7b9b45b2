"""From many features to a few dimensions, in which a density can be fitted."""
