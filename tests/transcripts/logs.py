"""The same conversation in both formats."""

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
THINKING = {"type": "thinking", "thinking": "Two cities.", "signature": "c2ln"}


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def text(words):
    return {"type": "text", "text": words}


def call(id, name="weather", arguments="{}"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calls(*made, content=None):
    return assistant(content, tool_calls=list(made))


def answer(id, content, **more):
    return {"role": "tool", "content": content, "tool_call_id": id, **more}


def use(id, **input):
    return {"type": "tool_use", "id": id, "name": "weather", "input": input}


def used(id, content, **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


OPENAI = {
    "model": "a-model",
    "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
    "messages": [
        {"role": "system", "content": "Be brief."},
        user(
            [
                text("Here?"),
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}},
            ]
        ),
        calls(call("a", arguments='{"city": "北京"}'), call("b"), content="Looking."),
        answer("a", "rain"),
        answer("b", ""),
        assistant("Rain."),
    ],
}
ANTHROPIC = {
    "model": "a-model",
    "tools": [{"name": "weather", "input_schema": SCHEMA}],
    "system": "Be brief.",
    "messages": [
        user(
            [
                text("Here?"),
                {
                    "type": "image",
                    "source": {"type": "base64", "media_type": "image/png", "data": "aGk="},
                },
            ]
        ),
        assistant([text("Looking."), use("a", city="北京"), use("b")]),
        user([used("a", "rain"), used("b", "")]),
        assistant("Rain."),
    ],
}
PNG = b"\x89PNG\r\n\x1a\n"


def said(trace):
    """The role and text of each message at the end of a trace."""
    return [(message.role, message.content) for message in trace.state["messages"]]


def kinds(trace):
    return " ".join(type(decision).__name__ for decision in trace)


def of_type(kind, trace):
    return [decision for decision in trace if isinstance(decision, kind)]


def notes(trace):
    """What the trace shows in the place of things that it cannot hold."""
    return [d.value for d in trace if getattr(d, "key", None) == "fagent.not_imported"]
