"""Cuts and derived columns, alike for every format."""
