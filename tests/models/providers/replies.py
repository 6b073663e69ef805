"""Replies in each API's format, written from the SDKs' types, whole and as streams."""

import json

from fagent import Message, Think

HELLO = Think(messages=[Message("user", "Hello")])
SIGNATURE = "c2lnbmF0dXJl"
HISTORY = {
    "openai": "input",
    "openai-chat": "messages",
    "anthropic": "messages",
    "gemini": "contents",
}


def reply(provider, text="", calls=(), stop=None, signed=False, model="test"):
    """Calls are (id, name, arguments). It counts 100 tokens in, 40 cached; 30 out, 10 reasoning."""
    if provider == "openai":
        said = {"type": "output_text", "text": text, "annotations": []}
        items = [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}
        ] * signed
        items += [
            {"type": "message", "id": "msg_1", "role": "assistant", "content": [said]}
        ] * bool(text)
        items += [
            {
                "type": "function_call",
                "id": f"fc_{id}",
                "call_id": id,
                "name": name,
                "arguments": json.dumps(a),
            }
            for id, name, a in calls
        ]
        usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 40}}
        usage |= {"output_tokens": 30, "output_tokens_details": {"reasoning_tokens": 10}}
        ending = {"status": "incomplete", "incomplete_details": {"reason": stop}} if stop else {}
        return {"model": model, "status": "completed", "output": items, "usage": usage} | ending
    if provider == "anthropic":
        blocks = [{"type": "thinking", "thinking": "Let me see.", "signature": SIGNATURE}] * signed
        blocks += [{"type": "text", "text": text}] * bool(text)
        blocks += [{"type": "tool_use", "id": id, "name": n, "input": a} for id, n, a in calls]
        usage = {
            "input_tokens": 55,
            "cache_read_input_tokens": 40,
            "cache_creation_input_tokens": 5,
        }
        usage |= {"output_tokens": 30, "output_tokens_details": {"thinking_tokens": 10}}
        stop = stop or ("tool_use" if calls else "end_turn")
        return {"model": model, "content": blocks, "stop_reason": stop, "usage": usage}
    if provider == "gemini":
        parts = [{"text": text}] * bool(text)
        parts += [{"functionCall": {"id": id, "name": n, "args": a}} for id, n, a in calls]
        if signed:
            parts[-len(calls)]["thoughtSignature"] = SIGNATURE
        usage = {"promptTokenCount": 100, "cachedContentTokenCount": 40}
        usage |= {"candidatesTokenCount": 20, "thoughtsTokenCount": 10}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": stop or "STOP"}
        return {"modelVersion": model, "candidates": [candidate], "usageMetadata": usage}
    message = {"role": "assistant", "content": text or None}
    message["reasoning_details"] = [{"type": "reasoning.encrypted", "data": SIGNATURE}] * signed
    message["tool_calls"] = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(a)}}
        for id, name, a in calls
    ]
    usage = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 40}}
    usage |= {"completion_tokens": 30, "completion_tokens_details": {"reasoning_tokens": 10}}
    choice = {"message": message, "finish_reason": stop or ("tool_calls" if calls else "stop")}
    return {"model": model, "choices": [choice], "usage": usage}


def pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def events(provider, whole, size=3):
    """The events that stream a reply, with its texts in pieces of this size."""
    if provider == "openai":
        for index, item in enumerate(whole["output"]):
            yield {"type": "response.output_item.added", "output_index": index, "item": item}
            texts = [("output_text", part.get("text", "")) for part in item.get("content", ())]
            texts += [("reasoning_summary_text", part["text"]) for part in item.get("summary", ())]
            for kind, text in [*texts, ("function_call_arguments", item.get("arguments", ""))]:
                for piece in pieces(text, size):
                    yield {"type": f"response.{kind}.delta", "output_index": index, "delta": piece}
            yield {"type": "response.output_item.done", "item": item}
        yield {"type": f"response.{whole['status']}", "response": whole}
    elif provider == "anthropic":
        early = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": whole | early}
        for index, block in enumerate(whole["content"]):
            texts = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
            begun = block | dict.fromkeys(texts, "")
            if "input" in block:
                begun["input"], texts["partial_json"] = {}, json.dumps(block["input"])
            yield {"type": "content_block_start", "index": index, "content_block": begun}
            for key, text in texts.items():
                for piece in pieces(text, size):
                    yield {"type": "content_block_delta", "index": index, "delta": {key: piece}}
            yield {"type": "content_block_stop", "index": index}
        delta = {"stop_reason": whole["stop_reason"]}
        yield {"type": "message_delta", "delta": delta, "usage": whole["usage"]}
    elif provider == "gemini":
        candidate = whole["candidates"][0]
        for part in candidate["content"]["parts"]:
            thought = {"thought": True} if part.get("thought") else {}
            texts = [{"text": piece, **thought} for piece in pieces(part.get("text", ""), size)]
            *first, last = texts or [{}]
            for piece in (*first, part | last):
                yield {"candidates": [{"content": {"parts": [piece]}}]}
        yield whole | {"candidates": [{k: v for k, v in candidate.items() if k != "content"}]}
    else:
        choice = whole["choices"][0]
        message = choice["message"]
        yield chunk(reasoning_details=message.get("reasoning_details"))
        for key in ("reasoning_content", "content", "refusal"):
            yield from (chunk(**{key: piece}) for piece in pieces(message.get(key) or "", size))
        yield chunk(annotations=message.get("annotations"))
        for index, call in enumerate(message["tool_calls"]):
            named = {"function": {"name": call["function"]["name"]}, "index": index}
            yield chunk(tool_calls=[call | named])
            for piece in pieces(call["function"]["arguments"], size):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
        yield whole | {"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]}


def chunk(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


def sse(events):
    named = ((f"event: {e['type']}\n" if "type" in e else "", e) for e in events)
    return "".join(f"{name}data: {json.dumps(e, ensure_ascii=False)}\n\n" for name, e in named)


def answer(provider, whole, way):
    return sse(events(provider, whole)) if "stream" in way else whole
