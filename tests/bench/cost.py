"""What long runs are billed for, by `backtest`: python -m tests.bench.cost

It needs langchain-core, and the data in ../shared.
"""

import json
import random
import time
from dataclasses import replace

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, trim_messages

from fagent import Agent, Finish, Message, Think, run, sent
from fagent.experiments import backtest
from fagent.patterns import tool_search
from fagent.rules import chain, compact, estimate_tokens, read_result, set_aside, window
from fagent.transcripts import from_openai
from tests.bench.workload import add, agent_for, table
from tests.kit import act
from tests.patterns.test_searching import BFCL, bfcl_recall

TAU_BENCH = BFCL.with_name("trajectories.jsonl")


def langchain_trim(limit):
    """`trim_messages` as a rule. It may start on a reply, or a long run would leave nothing."""

    def converted(index, message):
        if message.role == "tool":
            return ToolMessage("", tool_call_id=message.call_id, id=str(index))
        return (HumanMessage if message.role == "user" else AIMessage)("", id=str(index))

    def rule(state, effect):
        if not isinstance(effect, Think):
            return effect
        messages = [converted(*numbered) for numbered in enumerate(effect.messages)]
        kept = trim_messages(
            messages, max_tokens=limit, token_counter=len, start_on=("human", "ai")
        )
        return replace(effect, messages=[effect.messages[int(message.id)] for message in kept])

    return rule


def uneven_run(calls):
    """Results as a coding agent's are: most are short, and a few are very long."""
    chance = random.Random(0)

    def add(a: int, b: int) -> str:
        return f"{a} ".ljust(int(chance.lognormvariate(6.5, 1.5)), "x")

    return run(agent_for(calls, tools=[add, read_result], system="Be careful. " * 250), "q")


def bill(rule, traces):
    usage = backtest(rule, traces).after
    return usage.input, usage.input - 0.9 * usage.cached


def bills(traces, limit):
    rules = {
        "No window": lambda state, effect: effect,
        "LangChain's `trim_messages`": langchain_trim(limit),
        "`window(step=1)`": window(limit, step=1),
        "`window`": window(limit),
    }
    return {name: bill(rule, traces) for name, rule in rules.items()}


def print_bills():
    rows = [json.loads(line) for line in TAU_BENCH.read_text(encoding="utf-8").splitlines()]
    tau_bench = [from_openai(row["messages"]) for row in rows]
    uneven = [uneven_run(200)]
    columns = {
        "200 calls": bills([run(agent_for(200), "q")], 40),
        "200 uneven calls": bills(uneven, 40),
        "1,000 calls": bills([run(agent_for(1000), "q")], 40),
        "tau-bench, 40": bills(tau_bench, 40),
        "tau-bench, 20": bills(tau_bench, 20),
    }
    names = list(columns["200 calls"])
    table(
        ("Billed (sent), in thousands", *columns),
        *((name, *(shown(*column[name]) for column in columns.values())) for name in names),
    )
    others = {
        "`window(tokens=20_000, step=1)`": window(tokens=20_000, step=1),
        "`window(tokens=20_000)`": window(tokens=20_000),
        "`set_aside()`": set_aside(),
        "`set_aside(older_than=40)`": set_aside(older_than=40),
        "`set_aside()`, `window(40)`": chain(set_aside(), window(40)),
    }
    table(
        ("Billed (sent), in thousands", "200 uneven calls"),
        *((name, shown(*bill(rule, uneven))) for name, rule in others.items()),
    )


def shown(sent, billed):
    return f"{billed / 1000:,.0f} ({sent / 1000:,.0f})"


def print_tool_search():
    cases = [json.loads(line) for line in BFCL.read_text(encoding="utf-8").splitlines()]
    began = time.process_time()
    found, asked, server = bfcl_recall(cases)
    each = (time.process_time() - began) / asked * 1000
    print(f"Among {len(server.specs)} tools, {found} of {asked} are found, in {each:.0f} ms each.")

    def model(think):
        return Finish("ok") if think.turn else act("search_tools", query="weather in a city")

    for agent in (Agent(model, [server]), tool_search(Agent(model, [server]))):
        trace = run(agent, "q")
        specs = sent(trace.states[-2], trace[-1]).tools
        text = "".join(spec.name + spec.description + spec.parameters for spec in specs)
        print(f"{len(specs)} tools are {estimate_tokens(Message('user', text)):,} tokens.")


def print_times():
    gist = compact(tokens=4000, model=lambda think: Finish("gist"))
    rules = {
        "`window(40)`": [window(40)],
        "`window(tokens=4000)`": [window(tokens=4000)],
        "`compact(tokens=4000)`": [gist],
        "`set_aside(150)`, `window(tokens=4000)`": [set_aside(150), window(tokens=4000)],
        "`set_aside(150)` alone": [set_aside(150)],
    }

    def micros(rules, turns):
        agent = agent_for(turns, tools=[add, read_result], rules=rules)
        times = []
        for _ in range(3):
            began = time.process_time()
            run(agent, "q")
            times.append(time.process_time() - began)
        return f"{min(times) / turns * 1e6:,.0f}"

    rows = [(name, micros(each, 200), micros(each, 2000)) for name, each in rules.items()]
    table(("CPU µs a turn", "200 turns", "2,000 turns"), *rows)


if __name__ == "__main__":
    print_bills()
    print_tool_search()
    print_times()
