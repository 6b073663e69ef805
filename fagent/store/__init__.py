"""Stored runs: one encoding, for files and for databases."""
