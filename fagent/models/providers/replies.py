"""What replies from every API share: from a reading of one to a decision, with its cost."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fagent.core.decisions import Act, Finish, Reject, Reply
from fagent.core.effects import Think
from fagent.core.messages import NO_USAGE, Call, Opaque, Usage
from fagent.core.text import clip
from fagent.core.values import evolve, json_text, require_text
from fagent.models.providers.outputs import unwrapped
from fagent.models.providers.requests import Record, Request, Target, portable_id, wire_name

CUT_OFF = "Your reply was cut off at the length limit, and nothing in it was used. Be briefer."
REFUSED = "Your reply was a refusal. Answer what you can of the request."
MALFORMED = "Your tool call was malformed, and did not run. Write it again, as its schema says."
_EMPTY = "Your reply was empty. Call a tool, or give the answer."
_VENDORS = {"openai": "openai", "openai-chat": "openai", "gemini": "google"}


class Failed(Exception):
    """The server reported an error in a reply that began well."""

    def __init__(self, body: Any) -> None:
        super().__init__(body)
        self.body = body


def broken_off() -> Failed:
    return Failed("the stream ended before the reply did")


def stopped(reason: object) -> str:
    return f"The provider stopped your reply ({clip(str(reason))}), and nothing in it was used."


@dataclass
class Reading:
    """A reply as it is read, part by part. `requests.woven` says what a layout is."""

    model: str | None = None
    usage: Usage = NO_USAGE
    billed: Record = field(default_factory=dict)  # more counts, by the price library's names
    tier: str | None = None
    fault: str | None = None  # why the reply cannot be used
    texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    layout: list[Any] = field(default_factory=list)
    own: Record | None = None  # in place of a layout, where the API has no parts

    def say(self, text: str, fields: Record) -> None:
        require_text("A reply", "text", text)
        self.texts.append(text)
        self.layout.append(["text", fields, len(text)])

    def call(self, name: str | None, arguments: Any, id: object, fields: Record) -> None:
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json_text(arguments)
        arguments = "{}" if arguments.strip() in ("", "null") else arguments
        self.calls.append(Call(name or "", arguments, "" if id is None else str(id)))
        self.layout.append(["call", fields])


def decision_of(reading: Reading, think: Think, request: Request, target: Target) -> Reply:
    text, calls = "".join(reading.texts), reading.calls
    usage = evolve(reading.usage, cost=_cost(reading, target))
    known: Record = {"usage": usage, "model": str(reading.model or "")}
    fault = reading.fault or (CUT_OFF if usage.output == request.limit else None)
    fault = fault or (None if all(call.name for call in calls) else MALFORMED)
    if fault or not (calls or text.strip()):
        return Reject(fault or _EMPTY, text, **known)
    known["opaque"] = _opaque(reading, request, target)
    if not calls:
        return Finish(unwrapped(text) if request.wrapped else text, **known)
    names = {wire_name(spec.name): spec.name for spec in think.tools}
    return Act([evolve(c, name=names.get(c.name, c.name)) for c in calls], text, **known)


def _opaque(reading: Reading, request: Request, target: Target) -> Opaque | None:
    kept: Any = reading.own
    if kept is None:
        kept = []
        if any(isinstance(part, dict) or part[1] for part in reading.layout):
            kept = [request.stamp] * bool(request.stamp) + reading.layout
        for mark in [part for part in kept if isinstance(part, list) and part[0] == "text"][-1:]:
            mark[2] = None  # a rule or a check may yet change the text
    # Even when empty it marks the calls as this provider's, to go back just as they came.
    marks = any(target.api == "gemini" or not portable_id(c.id or "_") for c in reading.calls)
    return Opaque(target.maker, json_text(kept)) if kept or marks else None


def _cost(reading: Reading, target: Target) -> int | None:
    """By the host's price list. An unknown host is taken for a proxy, unless weights are open."""
    usage, lists = reading.usage, [{"provider_api_url": target.url}]
    if not usage:
        return None
    if not re.search("oss|gemma", target.name):
        lists.append({"provider_id": _VENDORS.get(target.api, target.api)})
    counts = {"input_tokens": usage.input, "output_tokens": usage.output}
    counts |= {"cache_read_tokens": usage.cached, **reading.billed}
    context = {"service_tier": reading.tier} if reading.tier else None
    for where in lists:
        for name in (reading.model or target.name, target.name):
            with suppress(ImportError, LookupError, ValueError):
                from genai_prices import Usage, calc_price

                price = calc_price(Usage(**counts), name, price_context=context, **where)  # type: ignore[call-overload]
                return round(price.total_price * 10**9) or None
    return None
