"""Recordings: what the world answered in a test, kept in a file and played back."""
