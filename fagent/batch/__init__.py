"""Many runs at once.

`running` and `tasks` do the runs. With a journal, `keys` says which stored run each one is, and
`fingerprints` tells it whether two agents are the same.
"""
