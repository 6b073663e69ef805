"""From a server's result to text, images and files."""

from base64 import b64decode
from contextlib import suppress
from mimetypes import guess_type
from posixpath import basename
from urllib.parse import unquote

from fagent.core.messages import File, Image
from fagent.core.values import Json, json_text, parse_json

# Providers refuse a whole request for an image or a document of any other type.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DOCUMENTS = ("application/pdf",)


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
    if media_type in _DOCUMENTS:
        return File(data, media_type, name)
    if media_type.startswith("text/") or media_type.endswith(
        ("/json", "+json", "/xml", "+xml", "yaml")
    ):
        with suppress(ValueError):
            return b64decode(data).decode("utf-8-sig")
    what = " at ".join(filter(None, [media_type, uri]))
    return f"[Left out, as a model cannot be shown it: {what}]"


def _media_type(declared: str, name: str) -> str:
    media_type = declared.partition(";")[0].strip().lower()
    if media_type in ("", "application/octet-stream"):
        return guess_type(name)[0] or media_type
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
