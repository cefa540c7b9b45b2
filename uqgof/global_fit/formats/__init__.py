"""Measurements from CSV and HEPData, and replicas to LHAPDF."""
