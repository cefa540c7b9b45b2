"""`validate`: two tests, their verdict and its report."""
