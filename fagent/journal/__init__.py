"""The journal: runs that are stored in SQLite or PostgreSQL as they happen.

From the top down:

    journal.py      `Journal`, which users hold; follow.py and cache.py serve it
    log.py          `Log`, the one writer of a run; seeds.py joins a given trace to a stored one
    writer.py       claims, and the storing of many runs' entries in one transaction
    batching.py     which thread does that work, and how the others wait for it
    ledger.py       the SQL for runs
    entries.py      a run as a list of entries, and the intents that they hold; it is pure
    database.py     the connections, through lost servers, Ctrl-C and forks
    backend.py      what differs between sqlite.py and postgres.py; places.py chooses one

Long-term memory is apart from all that, in memory_tools.py and memory_table.py.
"""
