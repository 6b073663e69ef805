"""The edge: where effects meet the world.

`plan` applies the rules, `world` does what is left, and `drive` repeats the two. They are written
once, as coroutines; `waiting` runs them with or without an event loop.
"""
