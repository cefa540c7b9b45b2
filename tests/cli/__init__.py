"""A package, so that its conftest.py has another name than the one above it."""
