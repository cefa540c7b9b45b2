"""Two samples compared with no model: the permutation test, and the regions in which they differ."""
