"""From a server's result to text, images and files."""

import re
from contextlib import suppress
from posixpath import basename
from urllib.parse import unquote

from fagent.core.messages import File, Image
from fagent.core.values import Json, json_text, parse_json
from fagent.models.files import decoded_text, is_text_type, type_by_name

# Providers refuse a whole request for an image of any other type.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# What some provider takes. The others tell their model that it cannot be shown the file.
_DOCUMENTS = re.compile(
    r"application/.*(pdf|msword|ms-excel|ms-powerpoint|officedocument|opendocument|rtf)"
)
_UNDECLARED = ("", "application/octet-stream")


def content_of(result: dict[str, Json]) -> tuple[str, list[Image], list[File]]:
    """What a model gets of a result. Structured content is added unless it repeats the text.

    >>> content_of({"content": [{"type": "text", "text": "5"}], "structuredContent": {"result": 5}})
    ('5', [], [])
    """
    pieces = [_piece(part) for part in result["content"]]
    texts = [piece for piece in pieces if isinstance(piece, str)]
    images = [piece for piece in pieces if isinstance(piece, Image)]
    files = [piece for piece in pieces if isinstance(piece, File)]
    data = result.get("structuredContent")
    if data is not None and not _repeats(data, texts):
        text = json_text(data)
        for piece in pieces:
            if not isinstance(piece, str) and piece.data:
                text = text.replace(piece.data, f"[the {type(piece).__name__.lower()}]")
        texts.append(text)
    return "\n".join(texts), images, files


def _piece(part: dict[str, Json]) -> str | Image | File:
    if part.get("type") == "resource_link":
        return f"[{part['name']}]({part['uri']}) {part.get('description', '')}".rstrip()
    part = part.get("resource", part)
    if "text" in part:
        return str(part["text"])
    data = part.get("blob", part.get("data", ""))
    uri = part.get("uri", "")
    name = unquote(basename(uri.partition("?")[0]))
    media_type = _media_type(part.get("mimeType", ""), name)
    if media_type in _IMAGES:
        return Image(data, media_type)
    if _DOCUMENTS.match(media_type):
        return File(data, media_type, name)
    if is_text_type(media_type) or media_type in _UNDECLARED:
        with suppress(ValueError, LookupError):
            text = decoded_text(data, part.get("mimeType", ""))
            if "\0" not in text:
                return text
    what = " at ".join(filter(None, [media_type, uri]))
    return f"[Left out, as a model cannot be shown it: {what}]"


def _media_type(declared: str, name: str) -> str:
    media_type = declared.partition(";")[0].strip().lower()
    if media_type in _UNDECLARED:
        return type_by_name(name) or media_type
    return media_type


def _repeats(data: Json, texts: list[str]) -> bool:
    """Servers wrap a plain value under one key, and write a list as one part for each item."""
    if not texts:
        return False
    forms = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    readings = (texts, [_parsed(text) for text in texts])
    return any(form == reading or form in reading for form in forms for reading in readings)


def _parsed(text: str) -> Json:
    try:
        return parse_json(text)
    except ValueError:
        return text
