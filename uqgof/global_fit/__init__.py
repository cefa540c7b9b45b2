"""Fits to data sets in tension, after the mixture-likelihood paper."""
