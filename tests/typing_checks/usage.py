"""Right and wrong uses of fagent. mypy and pyright must each refuse just the lines marked wrong."""

# pyright: reportUnnecessaryComparison=true
# ruff: noqa: B018 (a bare expression is all that a type checker needs)

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from typing import Literal, assert_type

from pydantic import BaseModel

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Chat,
    Context,
    Decision,
    Delta,
    Deny,
    Effect,
    Finish,
    Invoke,
    Message,
    Pattern,
    Progress,
    Rule,
    Run,
    State,
    Then,
    Think,
    Trace,
    Usage,
    drive,
    effects,
    held,
    perform,
    ran,
    run,
    start,
    step,
    stream,
    tool,
)
from fagent.models import scripted
from fagent.rules import approval, budget


class City(BaseModel):
    name: str


# Models


def model(think: Think) -> Decision:
    return Finish(think.messages[-1].content)


async def async_model(think: Think) -> Act:
    return Act([Call("weather", {"city": "Oslo"})])


def streaming_model(think: Think) -> Iterator[str | Finish]:
    yield "Hel"
    yield Finish("Hello.")


async def async_streaming_model(think: Think) -> AsyncIterator[Delta | Finish]:
    yield Finish("Hello.")


def text_model(think: Think) -> str:
    return "Hello."


def careless_model(think: Think) -> Decision:
    return "Hello."  # wrong


agent = Agent(model)
Agent(async_model), Agent(streaming_model), Agent(async_streaming_model), Agent("local")
Agent(scripted([Finish("Hello.")]))
Agent(text_model)  # wrong
scripted(["Hello."])  # wrong
Finish(4)  # wrong
Deny("c1", None)  # wrong

# The state

trace = run(agent, "Hi")
state = trace.state
assert_type(state.messages[0], Message)
assert_type(state["messages"][0], Message)
assert_type(state["answer"], str | None)
assert_type(state["turn"] + state.steps, int)
assert_type(state["usage"], Usage)
assert_type(state.status, Literal["idle", "thinking", "acting", "waiting", "done", "halted"])
assert_type(state.set("mine", 1).update({"yours": 2}).transform(["data", "a"], 1), State)
assert_type([call.name for call, _ in (*held(state), *ran(state))], list[str])
state["statsu"]  # wrong
state.statsu  # wrong
state.messages[0].contnet  # wrong
done = trace.status == "dnoe"  # wrong
run(agent, 12345)  # wrong
run(agent, Approve("c1"), after=state)

# The user's own decisions, effects and rules


@dataclass(frozen=True)
class Search:
    query: str


@dataclass(frozen=True)
class Found:
    text: str


@perform.register
def _search(effect: Search, state: State, agent: Agent[str]) -> Found:
    return Found(effect.query)


@step.register
def _found(state: State, found: Found) -> State:
    return state.transform(["data", "found"], found.text)


def retrieval(state: State, effect: Effect) -> Effect | Decision:
    if isinstance(effect, Invoke):
        return Then(effect, lambda result: result)
    if isinstance(effect, Think):
        return replace(effect, system="Be brief.") if state.data else Search("tea")
    return effect


def careless_rule(state: State, effect: Effect) -> Effect | Decision:
    print(effect.call)  # wrong
    return 42  # wrong


def silent_rule(state: State, effect: Effect) -> None: ...


@tool(read_only=True)
def weather(city: str, context: Context[int]) -> str:
    return city * context.deps


rules: list[Rule] = [retrieval, budget(calls=3), approval(weather, when=lambda call: call.args)]
Agent(model, [weather], rules=rules)
Agent(model, rules=[silent_rule])  # wrong
tool(weather, readonly=True)  # wrong

state = step(step(start(agent), Ask("Hi")), Found("tea"))
while todo := effects(state):
    state = step(state, perform(todo[0], state, agent))
decisions = [Ask("Hi"), Finish("Hello.")]
Trace(decisions)
step(state, "nonsense")  # wrong
step(Ask("Hi"), state)  # wrong

# The answer's type

typed = agent.replace(output=City)
assert_type(trace.answer, str)
assert_type(run(typed, "Hi").answer, City)
assert_type(run(typed.replace(system="Be brief."), "Hi").answer, City)
assert_type(run(typed.replace(output=None), "Hi").answer, str)
assert_type(run(Agent(model, output=list[City]), "Hi").answer, list[City])
assert_type(run(Agent(model, output=City | None), "Hi").answer, City | None)
assert_type(Chat(typed).ask("Hi").answer, City)
agent.replace(sytem="Be brief.")  # wrong
agent.replace(max_steps="9")  # wrong
run(typed, "Hi").answer.nmae  # wrong

# Streams

for event in stream(agent, "Hi", include=[Progress]):
    if isinstance(event, Delta):
        assert_type(event.text, str)
    print(event.text)  # wrong
stream(agent, "Hi", include=[Finish])  # wrong


# Patterns


def cities() -> Pattern[list[str]]:
    first = yield from Run(typed, "Norway?")
    assert_type(first, Trace[City])
    second = yield Run(typed, "Sweden?")
    print(second.answr)  # wrong
    others = yield [Run(agent, "Denmark?"), Run(typed, "Finland?")]
    yield "Iceland?"  # wrong
    return [first.answer.name, second.status, *(other.status for other in others)]


assert_type(drive(cities()), list[str])
