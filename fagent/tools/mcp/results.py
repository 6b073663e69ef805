"""From a server's result to text and images."""

from typing import Any

from fagent.core.messages import Image
from fagent.core.values import json_text, parse_json

_VIEWABLE = ("image/png", "image/jpeg", "image/gif", "image/webp")  # providers refuse the rest


def content_of(result: Any) -> tuple[str, list[Image]]:
    """Structured content is added as JSON, unless it only repeats the other parts."""
    pieces = [_piece(part) for part in result.content]
    texts = [piece for piece in pieces if isinstance(piece, str)]
    images = [piece for piece in pieces if isinstance(piece, Image)]
    data = result.structured_content
    if data is not None and not _repeats(data, texts):
        text = json_text(data)
        for image in images:
            text = text.replace(image.data, "[the image]") if image.data else text
        texts.append(text)
    return "\n".join(texts), images


def _piece(part: Any) -> str | Image:
    if part.type == "resource_link":
        return " ".join(filter(None, [f"[{part.name}]({part.uri})", part.description]))
    part = getattr(part, "resource", part)
    if hasattr(part, "text"):
        return str(part.text)
    if part.mime_type in _VIEWABLE:
        return Image(part.blob if hasattr(part, "blob") else part.data, part.mime_type)
    what = " at ".join(filter(None, [part.mime_type, getattr(part, "uri", "")]))
    return f"[Left out, as a model cannot be shown it: {what}]"


def _repeats(data: Any, texts: list[str]) -> bool:
    """Servers wrap a plain value under one key, and write a list as one part for each item."""
    forms = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    readings = (texts, [_parsed(text) for text in texts]) if texts else ()
    return any(form == reading or form in reading for form in forms for reading in readings)


def _parsed(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return text
