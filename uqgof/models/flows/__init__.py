"""Ensembles of normalizing flows, whose signed weights carry the uncertainty."""
