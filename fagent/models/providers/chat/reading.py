"""Reading a reply from Chat Completions."""

from collections.abc import Iterator
from typing import Any

from fagent.core.messages import Citation, HostedCall, Usage
from fagent.core.values import json_text
from fagent.models.providers import replies
from fagent.models.providers.pricing import Bill, reported_dollars
from fagent.models.providers.replies import Fault, Reading, Text
from fagent.models.providers.requests import Record

_GOES_BACK = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_CALLED = ("tool_calls", "tool_call", "tool_use", "function_call")
_ENDED = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", *_CALLED)
_REFUSED = ("content_filter", "refusal", "sensitive", "safety", "prohibited_content")


def read(reply: Record) -> Reading:
    """The parts, usage and fault of a reply.

    >>> read({"choices": [{"message": {"content": "Hi"}}]}).texts[0].text
    'Hi'
    """
    choice = (reply["choices"] or [{}])[0]
    if choice.get("error"):
        raise replies.Failed(choice)
    message = choice.get("message") or {}
    own = {key: message[key] for key in _GOES_BACK if message.get(key)}
    reading = Reading(
        reply.get("model"), [_bill(reply)], reasoning=[reasoning_in(message)], own=own
    )
    if thinking := thinking_in(message.get("content")):
        own["thinking"] = [{"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}]
    text = text_in(message.get("content")) or message.get("refusal") or ""
    reading.parts.append(Text(text, citations=list(_citations(reply, message))))
    signatures = []
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        reading.add_call(function.get("name"), function.get("arguments"), call.get("id"), {})
        signatures.append(
            {"extra_content": call["extra_content"]} if call.get("extra_content") else {}
        )
    if any(signatures):
        own["tool_calls"] = signatures
    reading.hosted = [_executed_tool(tool) for tool in message.get("executed_tools") or ()]
    reading.fault = _fault((choice.get("finish_reason") or "").lower(), message, reading)
    return reading


def _fault(reason: str, message: Record, reading: Reading) -> Fault | None:
    if reason == "model_length" or "context" in reason:
        return replies.context_full(reason)
    if message.get("refusal") or reason.startswith(_REFUSED):
        return replies.refused(message.get("refusal") or reason)
    if reason not in _ENDED:
        return replies.CUT_OFF if "length" in reason else replies.stopped(reason)
    if reason in _CALLED and not reading.calls:
        return replies.BAD_CALL
    return None


def text_in(content: Any) -> str:
    """The text of a message's content, which Mistral gives as a list of parts.

    >>> text_in([{"type": "text", "text": "Hi"}]), text_in(None)
    ('Hi', '')
    """
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def thinking_in(content: Any) -> str:
    """The reasoning among the parts of a message's content.

    >>> thinking_in([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}])
    'Hm.'
    """
    if not isinstance(content, list):
        return ""
    return "".join(text_in(part.get("thinking")) for part in content)


def reasoning_in(message: Record) -> str:
    """The readable reasoning of a message or a delta. A server may give it in several fields.

    >>> reasoning_in({"reasoning": "Hm.", "reasoning_details": [{"text": "Hm."}]})
    'Hm.'
    """
    for key in ("reasoning_content", "reasoning"):
        if message.get(key) and isinstance(message[key], str):
            return str(message[key])
    if details := message.get("reasoning_details"):
        return "".join(detail.get("text") or detail.get("summary") or "" for detail in details)
    return thinking_in(message.get("content"))


def _citations(reply: Record, message: Record) -> Iterator[Citation]:
    for annotation in message.get("annotations") or ():
        if source := annotation.get("url_citation"):
            is_placed = bool(source.get("end_index"))
            yield Citation(
                url=source.get("url") or "",
                title=source.get("title") or "",
                quote=source.get("content") or "",
                start=source.get("start_index") if is_placed else None,
                end=source.get("end_index") if is_placed else None,
            )
    # Perplexity and xAI list their sources beside the choices.
    titles = {found.get("url"): found.get("title") for found in reply.get("search_results") or ()}
    if not message.get("annotations"):
        for url in reply.get("citations") or titles:
            if isinstance(url, str):
                yield Citation(url=url, title=titles.get(url) or "")


def _executed_tool(tool: Record) -> HostedCall:
    """What one of Groq's own tools did."""
    arguments = tool.get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json_text(arguments)
    return HostedCall(
        str(tool.get("name") or tool.get("type")), text, str(tool.get("output") or "")
    )


def _bill(reply: Record) -> Bill:
    usage = reply.get("usage") or {}
    counts = usage | (usage.get("prompt_tokens_details") or {})
    counts |= usage.get("completion_tokens_details") or {}
    counts |= usage.get("server_tool_use") or {}

    def count(*names: str) -> Any:
        """Servers name the same count in several ways."""
        return next(filter(None, map(counts.get, names)), 0)

    prompt = count("prompt_tokens")
    written = count("completion_tokens")
    unlisted = max(count("total_tokens") - prompt - written, 0)  # reasoning, for Gemini and xAI
    cached = count(
        "cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cache_read_input_tokens"
    )
    return Bill(
        Usage(
            input=prompt,
            output=written + unlisted,
            cached=min(cached, prompt),  # Grok on Azure reports more than the whole prompt
            reasoning=count("reasoning_tokens") or unlisted,
        ),
        model=reply.get("model"),
        counts={
            "cache_write_tokens": count("cache_write_tokens", "cache_creation_input_tokens"),
            "web_searches": count("web_search_requests", "num_search_queries"),
        },
        context={"service_tier": reply.get("service_tier")},
        reported=reported_dollars(usage),
    )
