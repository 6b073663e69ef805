"""The journal: runs that are stored in SQLite or PostgreSQL as they happen."""
