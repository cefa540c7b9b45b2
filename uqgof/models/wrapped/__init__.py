"""Densities that another library has trained, behind one protocol."""
