"""Recordings: what the world answered in a test, kept in a file and played back.

A recording is a list of *lanes*. A lane holds one agent's *exchanges* in one conversation: each is
something that was asked of the world, and its answer (`exchanges.py`).

    tapes.py          `recording`: opens a file for a mode, and writes it if the test passes
    player.py         decides, for each job, whether it is replayed, run for real, or refused
    conversations.py  finds the conversation of today's that a job belongs to
    matching.py       finds the recorded exchange for a request
    pasts.py          the calls that ran before a call, which must match too (law 14)
    counterparts.py   pairs a changed request with a recorded one, for `accept` and `heal`
    playback.py       gives a recorded answer as it was first given, and captures a real one
    files.py          the file format; `reading.py` and `writing.py` have its lines
"""
