"""The agent that the Temporal workers run. A question says how many turns to take."""

import asyncio
import os

from fagent import Act, Agent, Call, Finish, ModelError
from fagent.rules import approval


async def pay(run: str, n: int, seconds: float) -> str:
    with open(os.environ["PAID"], "a") as file:
        file.write(f"{run}/{n}\n")
    await asyncio.sleep(seconds)
    return f"paid {n}"


def refund() -> str:
    return "refunded"


async def model(think):
    name, turns, seconds = think.messages[0].content[:100].split()[:3]
    if name == "broken":
        raise ModelError("no such model")
    if think.messages[-1].content == "refund":
        return Act([Call("refund", id="r")])
    if think.turn >= int(turns):
        return Finish(f"{len(think.messages)} messages")
    return Act([Call("pay", {"run": name, "n": think.turn, "seconds": float(seconds)})])


agent = Agent(model, [pay, refund], max_steps=None, rules=[approval(refund)])
