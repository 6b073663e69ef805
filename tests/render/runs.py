"""Runs to look at."""

from dataclasses import dataclass, replace
from itertools import zip_longest

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Child,
    Citation,
    Compact,
    Configure,
    Deny,
    File,
    Finish,
    Halt,
    Hold,
    HostedCall,
    Image,
    Interrupt,
    Observe,
    Reject,
    SetData,
    State,
    Steer,
    Think,
    ToolSpec,
    Trace,
    Usage,
    rules,
    run,
    step,
)  # fmt: skip
from fagent.core.decisions import Unknown
from fagent.models import scripted

HOSTILE = (
    "\"'></pre></script></style><!--<script>window.hit=1</script>"
    '<img src="pixel.png" onerror="window.hit=1"> $a_1$ &amp; \x1b[2J\x00\r\u202e\ud800'
)


@dataclass(frozen=True)
class Jot:
    note: str


@step.register
def _jot(state: State, jot: Jot):
    return state.transform(["data", "jots"], lambda jots: [*(jots or ()), jot.note])


@dataclass(frozen=True)
class Redact:
    at: int


@step.register
def _redact(state: State, redact: Redact):
    return state.transform(["messages", redact.at], lambda m: replace(m, content="[redacted]"))


def weather():
    """Two calls at once, answered out of order; one fails and is tried again."""
    calls = [Call("weather", {"city": "北京"}, "a"), Call("weather", {"city": "Shangai"}, "b")]
    return Trace(
        [
            Configure("demo", "Be brief.", (ToolSpec("weather", "Today's weather in a city."),)),
            Ask("北京和上海今天下雨吗？"),
            Act(calls, usage=Usage(210, 38), seconds=1.4),
            Observe("b", "No such city: Shangai", error=True, seconds=0.02),
            Observe("a", "小雨，12°C", seconds=0.21),
            Act([Call("weather", {"city": "上海"})], "A typo.", usage=Usage(290, 21), seconds=0.9),
            Observe("call_1_0", "晴，19°C", seconds=0.18),
            Finish("北京有小雨，上海是晴天。", usage=Usage(340, 14), seconds=0.7),
        ]
    )


def everything(text="plain"):
    """Every kind of decision, with `text` wherever a user, a model or a tool chooses the words."""
    id = text.replace("/", "")
    picture = [Image(url=text), Image("AAAA", text), Image(text, "image/png;" + text)]
    remarks = {"reasoning": text, "hosted": (HostedCall(text, text, text),)}
    remarks["citations"] = (Citation(text, text, text, 0, 5),)
    return Trace(
        [
            Configure(text, text, (ToolSpec(text, text, text),), 4, settings={text: text}),
            Ask(text, images=picture, files=[File(text, text, text), File(url=text)]),
            Reject(text, text, raw=text, model=text, **remarks),
            Act([Call(text, text, id), Call("helper", "{}", "h")], text, usage=Usage(9, 2, cost=5)),
            Child("h", Ask(text)),
            Child("h", Act([Call(text, text, id)])),
            Child("h", Hold(id, text)),
            Hold(id, text),
            Approve(f"h/{id}", {text: text}),
            Child("h", Observe(id, text * 40, images=picture)),
            Child("h", Finish(text)),
            Observe("h", text, True, decisions=[SetData(text, [text])], request=Call(text, text)),
            Deny(id, text),
            Jot(text),
            Redact(0),
            Compact(text, 3),
            Unknown(text, text),
            Finish(text, reason=text),
            Ask(text),
            Halt(text, withdraw=True),
        ]
    )


PIXEL = Image(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
    "image/png",
)


def researched():
    """A question with attachments, a result that is only an image, and a reply with remarks."""
    source = Citation("https://example.com/hours", "Opening hours", "9:00 to 17:00", 9, 16)
    search = HostedCall("web_search", '{"query": "museum hours"}', "1 page")
    return Trace(
        [
            Ask(
                "When does it open?",
                files=[File.from_bytes(b"%PDF-1.7", "application/pdf", "map.pdf")],
            ),
            Act([Call("photo", id="p")], reasoning="Look it up first."),
            Observe("p", "", images=[PIXEL]),
            Finish("It opens at nine.", hosted=(search,), citations=(source,)),
        ]
    )


def disturbed():
    """A call is held twice and cut short, while the user adds a message."""
    return Trace(
        [
            Ask("Refund me."),
            Act([Call("refund", {"amount": "5"}, "c1")]),
            Hold("c1", "costs money"),
            Approve("c1", by="Ann"),
            Steer("To my card, please."),
            Interrupt("c1"),
            Hold("c1~2", "it may have run", interrupted=True),
            Deny("c1~2", "it did", by="Bo"),
            Finish("It is refunded."),
        ]
    )


def two_helpers(first, second):
    """A run whose two sub-agents take the steps of these traces, at the same time."""
    decisions = [Ask("Serve both."), Act([Call("clerk", id="x"), Call("clerk", id="y")])]
    for steps in zip_longest(first, second):
        decisions += [Child(id, it) for id, it in zip("xy", steps, strict=True) if it is not None]
    return Trace([*decisions, Observe("y", "Y"), Observe("x", "X"), Finish("Both are served.")])


def turns(count, failing=()):
    """A long run of one call a turn."""
    decisions = [Configure("demo", "Count.", (ToolSpec("add"),)), Ask("Count up.")]
    for n in range(count):
        usage, seconds = Usage(40 + 25 * n, 12), 0.4 + n % 7 / 10
        decisions.append(
            Act([Call("add", {"a": n, "b": 1}, f"c{n}")], usage=usage, seconds=seconds)
        )
        decisions.append(Observe(f"c{n}", f"sum {n + 1}", error=n in failing, seconds=0.002))
    return Trace([*decisions, Finish("Counted.")])


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def _shorten_old_results(state, effect):
    if not isinstance(effect, Think):
        return effect
    *old, last = effect.messages
    old = [replace(m, content="(old)") if m.role == "tool" and m.at % 4 else m for m in old]
    return replace(effect, messages=(*old, last))


def ruled(count=8, window=7):
    """A run whose rules trim, edit and add to what the model is sent."""
    calls = [Act([Call("add", {"a": n, "b": 100})]) for n in range(count)]
    chosen = rules.choose(system=lambda state: f"Turn {state['turn']}.")
    ruling = [rules.window(window), _shorten_old_results, chosen]
    ruling.append(rules.budget(calls=count, wrap_up=True))
    agent = Agent(scripted([*calls, Finish("Done.")]), [add], max_steps=None, rules=ruling)
    return run(agent, "Add them.")
