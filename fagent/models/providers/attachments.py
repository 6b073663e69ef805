"""The images and documents of a message, as parts of a request."""

from collections.abc import Callable
from mimetypes import guess_extension

from fagent.core.errors import UsageError
from fagent.core.messages import File, Image, Message
from fagent.core.values import json_text
from fagent.models.files import charset_of, decoded_text, is_text_type
from fagent.models.providers.requests import Record, Target

PDF = "application/pdf"


class Unsupported(ValueError):
    """The API does not take this file. The message says what it takes."""


def attached(
    message: Message,
    target: Target,
    text_part: Callable[[str], Record],
    image_part: Callable[[Image], Record],
    file_part: Callable[[File], Record],
) -> list[Record]:
    """A part for each image and file of the message.

    A question with a file that the model cannot take is refused. A result with one gets a note in
    its place: the tool has run, and an error would fail every later request too.
    """
    parts = []
    for item in [*map(_by_media_type, message.images), *map(_by_media_type, message.files)]:
        try:
            parts.append(image_part(item) if isinstance(item, Image) else file_part(item))
        except Unsupported as why:
            what = f"the file {json_text(name_of(item))} ({item.media_type})"
            if message.role != "tool":
                raise UsageError(f"{target.model_name} cannot be sent {what}: {why}.") from None
            parts.append(text_part(f"You cannot be shown {what}, which is part of this result."))
    return parts


def _by_media_type(item: Image | File) -> Image | File:
    """A PDF is a document and a PNG is an image, whichever type holds it."""
    is_picture = item.media_type.startswith("image/") and not is_text_type(item.media_type)
    if isinstance(item, File):
        return Image(item.data, item.media_type, item.url) if is_picture else item
    if item.media_type and not is_picture:
        return File(item.data, item.media_type, url=item.url)
    return item


def name_of(file: Image | File) -> str:
    """The file's name, or a stand-in. OpenAI demands one.

    >>> name_of(File("", "application/pdf"))
    'document.pdf'
    """
    name: str = getattr(file, "name", "")
    return name or f"document{guess_extension(file.media_type) or ''}"


def is_text(file: File) -> bool:
    """Whether we hold the file and it is text, which any model can be sent.

    >>> is_text(File.from_bytes(b"a,b", "text/csv"))
    True
    """
    return not file.url and is_text_type(file.media_type)


def text_of(file: File) -> str:
    """The content of a text file.

    >>> text_of(File.from_bytes("é".encode("cp1252"), "text/plain; charset=cp1252"))
    'é'
    """
    try:
        return decoded_text(file.data, file.media_type)
    except (ValueError, LookupError):
        charset = charset_of(file.media_type)
        raise Unsupported(
            f"it is not {charset} text. Save it as UTF-8, or name its encoding in its media type, "
            "as in 'text/plain; charset=cp1252'"
        ) from None


def quoted(file: File) -> str:
    """A text file as a piece of a message.

    >>> print(quoted(File.from_bytes(b"a,b", "text/csv", "sales.csv")))
    <file name="sales.csv">
    a,b
    </file>
    """
    return f"<file name={json_text(name_of(file))}>\n{text_of(file)}\n</file>"
