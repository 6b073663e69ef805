"""A small bank, whose writes are counted, and models for it."""

import random
import threading
from dataclasses import dataclass

from fagent import Act, Agent, Call, Finish, SetData, perform, tool
from fagent.models import scripted


class Bank:
    def __init__(self, balance=100):
        self.money = balance
        self.calls = []  # each call that reached a tool

    @tool(read_only=True)
    def balance(self) -> str:
        self.calls.append("balance")
        return str(self.money)

    def pay(self, amount: int, memo: str = "") -> str:
        self.calls.append("pay")
        if amount > self.money:
            raise ValueError("too little money")
        self.money -= amount
        return f"paid {amount}"

    @property
    def tools(self):
        return [self.balance, self.pay]

    def agent(self, *replies, **options):
        return Agent(script(*replies), self.tools, **options)


BALANCE = Call("balance")


def pay(amount):
    return Call("pay", {"amount": amount})


def script(*replies):
    """Each reply is a call, or a list of calls. The model then answers."""
    acts = [Act(reply if isinstance(reply, list) else [reply]) for reply in replies]
    return scripted([*acts, Finish("Done.")])


class Dice:
    """Seeded chance that threads can share. It counts its throws."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._mutex = threading.Lock()
        self.throws = 0

    def __call__(self, chance):
        with self._mutex:
            self.throws += 1
            return self._random.random() < chance


SENT = []


@dataclass(frozen=True)
class Email:
    """An effect of the user's own that writes."""


@perform.register
def _email(effect: Email, state, agent):
    SENT.append(effect)
    return SetData("emailed", True)


def emails_first(state, effect):
    return effect if state.data.get("emailed") else Email()
