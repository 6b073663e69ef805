"""States as text and HTML."""
