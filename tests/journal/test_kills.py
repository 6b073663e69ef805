"""A run is killed at random, again and again. Nothing is lost, and nothing is repeated unasked.

The run has all that could repeat a side effect: calls that time out, a model that retries each
failure, verdicts that are delivered again after each kill, new questions, and a user's own effect.
"""

import json
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Conflict,
    Deny,
    Finish,
    InvalidDecision,
    Journal,
    Observe,
    SetData,
    Think,
    from_json,
    held,
    perform,
    stream,
    to_json,
    tool,
)
from fagent.rules import approval
from tests.journal.processes import append, lines, processes
from tests.kit import contents
from tests.servers import until

KILLS = 200
KILLS_FOR_A_RUN = 50  # a new process folds the whole run, so keep it short


def change_the_world(folder, what, seconds=0.002):
    append(folder / "done", what)
    time.sleep(seconds)
    return f"did {what}"


def pay(folder, n: int) -> str:
    return change_the_world(folder, f"pay {n}")


def refund(folder, n: int) -> str:
    return change_the_world(folder, f"refund {n}")


def wire(folder, n: int) -> str:
    return change_the_world(folder, f"wire {n}", seconds=0.1)


@dataclass(frozen=True)
class Notify:
    folder: str
    n: int


@perform.register
def _(notify: Notify, state, agent):
    change_the_world(Path(notify.folder), f"Notify {notify.n}")
    return SetData("notified", notify.n)


def failed_calls(messages):
    for index in reversed(range(len(messages))):
        if messages[index].calls:
            results = messages[index + 1 :]
            pairs = zip(messages[index].calls, results, strict=False)
            return [Call(call.name, call.args) for call, result in pairs if result.error]
    return []


def clerk(folder, turns):
    def model(think):
        if think.turn >= turns:
            return Finish("done")
        if think.turn % 3 and (failed := failed_calls(think.messages)):
            return Act(failed)
        names = random.Random(think.turn).choices(["pay", "pay", "refund", "wire"], k=2)
        calls = [Call(name, {"n": 2 * think.turn + k}) for k, name in enumerate(names)]
        return Act(calls[: 1 + think.turn % 2])

    def notify(state, effect):
        if isinstance(effect, Think) and state.data.get("notified") != state.turn // 2:
            return Notify(str(folder), state.turn // 2)
        return effect

    tools = [partial(pay, folder), partial(refund, folder)]
    tools.append(tool(partial(wire, folder), timeout=0.003))
    return Agent(model, tools, rules=[notify, approval("refund")], max_steps=None)


def verdict_on(call, reason, folder):
    """A person decides once for each hold. The verdict is written down before it is delivered."""
    for line in lines(folder / "verdicts"):
        if (earlier := json.loads(line))["verdict"]["call_id"] == call.id:
            return from_json(earlier["verdict"])
    is_doubt = "may have taken effect" in reason
    choices = [Approve(call.id), Deny(call.id)]
    if is_doubt and call.name != "Notify":
        choices.append(Observe(call.id, "settled"))
    verdict = random.Random(call.id).choice(choices) if is_doubt else Approve(call.id)
    repeats = is_doubt and isinstance(verdict, Approve)
    record = {"verdict": to_json(verdict), "repeats": repeats and f"{call.name} {call.args['n']}"}
    append(folder / "verdicts", json.dumps(record))
    return verdict


def deliver(journal, agent, prompt, folder, started):
    with stream(agent, prompt, journal=journal, id="a") as events:
        for _ in events:
            append(folder / "seen", len(events.trace))
            started()
    return events.trace


def carry_on(journal, agent, folder, question, started=lambda: None):
    sent = [from_json(json.loads(line)["verdict"]) for line in lines(folder / "verdicts")]
    for prompt in [*sent[-3:], *filter(None, [question])]:
        with suppress(InvalidDecision):  # it has been answered, or a call is held
            deliver(journal, agent, prompt, folder, started)
    prompt = None
    while (trace := deliver(journal, agent, prompt, folder, started)).status != "done":
        waiting = held(trace.state)
        prompt = verdict_on(*waiting[0], folder) if waiting else None
    return trace


def victim(place, folder, question, started):
    for _ in range(1000):
        with suppress(Conflict):  # the server has yet to notice the last death
            carry_on(Journal(place), clerk(folder, 10**6), folder, question, started.release)


def check_that_nothing_was_repeated(trace, folder):
    allowed = Counter(json.loads(line)["repeats"] for line in lines(folder / "verdicts"))
    times = Counter(lines(folder / "done"))
    # A supplied result ends a doubt, and this model retries only failures.
    assert {what: n for what, n in times.items() if n > 1 + allowed[what]} == {}
    assert {text[4:] for text in contents(trace) if text.startswith("did ")} <= times.keys()
    return {what.split()[0] for what, n in times.items() if n > 1}


def test_200_kills_lose_nothing_and_repeat_nothing(place, tmp_path):
    chance = random.Random(7)
    repeated_when_asked = set()
    for number in range(KILLS // KILLS_FOR_A_RUN):
        folder = tmp_path / str(number)
        folder.mkdir()
        kept = ()
        for kill in range(KILLS_FOR_A_RUN):
            question = Ask(f"question {kill}") if kill % 4 == 0 else None
            started = processes.Semaphore(0)
            child = processes.Process(target=victim, args=(place, folder, question, started))
            child.start()
            for _ in range(chance.randint(1, 8)):
                assert started.acquire(timeout=60)
            time.sleep(chance.random() * 0.01)
            os.kill(child.pid, signal.SIGKILL)
            child.join()
            with Journal(place) as journal:
                stored = journal.load("a", doubts=False).decisions
            assert len(stored) >= int(lines(folder / "seen")[-1])
            assert stored[: len(kept)] == kept
            kept = stored
        with Journal(place) as journal:
            until(lambda: not journal.is_live("a"))
            trace = carry_on(journal, clerk(folder, 0), folder, None)
            repeated_when_asked |= check_that_nothing_was_repeated(trace, folder)
            assert len(contents(trace, "user")) > 1
            journal.delete("a")
    assert {"wire", "Notify"} <= repeated_when_asked  # so the kills did reach these paths
