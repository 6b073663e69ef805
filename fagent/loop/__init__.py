"""The loop: where effects meet the world. Read `core/step.py` first, and then `loop.py`.

One effect becomes a decision in three steps, which `perform.py` joins:

    plan.py       the rules judge the effect (`judging.py`), and what is left is a job (`jobs.py`)
    world.py      the job goes to a model or a tool; this is the only step that is not pure
    conclude.py   what came back becomes the decision to step

`loop.py` repeats that until the state waits for nothing, and `order.py` tells it what may start.
It is written once, as coroutines, and `waiting.py` runs those with or without an event loop.
`run.py` has the functions that users call.
"""
