"""From a path to a `File`, for a question or a tool's result."""

import os
from base64 import b64decode
from pathlib import Path

from fagent.core.errors import UsageError
from fagent.core.messages import File

MAX_BYTES = 100 * 2**20  # no provider takes a larger request
_TEXT_ENDINGS = ("/json", "+json", "/xml", "+xml", "yaml", "/toml", "/javascript", "/sql", "ndjson")
# Python knows these only where the system lists them.
_OFFICE = "application/vnd.openxmlformats-officedocument"
_TYPES = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".csv": "text/csv",
    ".md": "text/markdown",
    ".webp": "image/webp",
}


def attach(path: str | os.PathLike[str], media_type: str | None = None) -> File:
    """Read a file, for `Ask(..., files=[attach("report.pdf")])` or as a tool's result.

    Its type comes from its content and its name, unless you give `media_type`.

    >>> attach(__file__).name
    'files.py'
    """
    file = Path(path).expanduser()
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"{str(path)!r} cannot be read: {error.strerror}. Give the path of a file, or use "
            "File.from_url for a web address."
        ) from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{file.name!r} is over 100 MB, which no provider takes. Split it.")
    if not content:
        raise UsageError(f"{file.name!r} is empty, so there is nothing to attach.")
    by_name = type_by_name(file.name)
    return File.from_bytes(content, media_type or _media_type(file, content, by_name), file.name)


def _media_type(file: Path, content: bytes, by_name: str) -> str:
    if content.startswith(b"%PDF-"):
        return "application/pdf"
    if _is_utf8_text(content):  # the system's list takes a .ts file for a video
        return by_name if is_text_type(by_name) else "text/plain"
    if is_text_type(by_name):
        raise UsageError(
            f"{file.name!r} is not UTF-8 text. Save it as UTF-8, or name its encoding, as in "
            f"media_type='{by_name}; charset=cp1252' or '{by_name}; charset=utf-16'."
        )
    return by_name or "application/octet-stream"


def _is_utf8_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False


def is_text_type(media_type: str) -> bool:
    """Whether files of this type are text.

    >>> is_text_type("application/json"), is_text_type("application/pdf")
    (True, False)
    """
    kind = media_type.partition(";")[0].strip().lower()
    return kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS)


def type_by_name(name: str) -> str:
    """The media type that a file's name stands for, or "".

    >>> type_by_name("Sales.CSV")
    'text/csv'
    """
    import mimetypes

    return _TYPES.get(Path(name).suffix.lower()) or mimetypes.guess_type(name)[0] or ""


def decoded_text(data: str, media_type: str) -> str:
    """Text from base64, in the encoding that its media type names, or else in UTF-8.

    >>> decoded_text("6Q==", "text/plain; charset=cp1252")
    'é'
    """
    return b64decode(data).decode(charset_of(media_type)).removeprefix("\ufeff")


def charset_of(media_type: str) -> str:
    """The encoding that a media type names.

    >>> charset_of("text/csv; charset=GBK; header=present"), charset_of("text/csv")
    ('gbk', 'utf-8')
    """
    return media_type.lower().partition("charset=")[2].partition(";")[0].strip('" ') or "utf-8"
