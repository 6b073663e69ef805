"""Reading prompts from standard input and from files."""

from pathlib import Path
from typing import Any, BinaryIO

from fagent import FormatError, UsageError

_LARGEST_MB = 256


def read_text(file: BinaryIO, name: str) -> str:
    r"""A UTF-8 file's text, with plain line ends. Errors call the file `name`.

    >>> from io import BytesIO
    >>> read_text(BytesIO(b"one\r\ntwo"), "Standard input")
    'one\ntwo'
    """
    largest = _LARGEST_MB * 2**20
    content = file.read(largest + 1)
    if len(content) > largest:
        raise UsageError(f"{name} is over the limit of {_LARGEST_MB} MB. Split it.")
    not_utf8 = UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    if b"\0" in content:  # English in UTF-16 would decode, with a zero after each letter
        raise not_utf8
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8 from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_prompts(path: str) -> list[str]:
    """The prompts in a file: its lines or, if its suffix says JSON, its records."""
    with open(path, "rb") as file:
        text = read_text(file, path)
    if Path(path).suffix.lower() in (".json", ".jsonl", ".ndjson"):
        records = enumerate(_records(path, text), start=1)
        prompts = [_prompt_in(record, path, number) for number, record in records]
    else:
        lines = (line.strip(" \t\ufeff") for line in text.split("\n"))
        prompts = [line for line in lines if line]
    if not prompts:
        raise UsageError(f"{path} has no prompts. Write one on each line.")
    return prompts


def _records(path: str, text: str) -> list[Any]:
    """The items of a JSON array, or the lines of a JSON Lines file."""
    from fagent.store import lines

    is_one_value = path.lower().endswith(".json") or text.lstrip().startswith("[")
    if not is_one_value:
        return [record for _, record in lines.read(path)]
    try:
        value = lines.parse(text)
    except FormatError as error:
        raise UsageError(f"{path}: {error}.") from None
    return value if isinstance(value, list) else [value]


def _prompt_in(record: object, path: str, number: int) -> str:
    prompt = record.get("prompt") if isinstance(record, dict) else record
    if not isinstance(prompt, str):
        raise UsageError(f'{path}: write prompt {number} as "..." or {{"prompt": "..."}}.')
    return prompt
