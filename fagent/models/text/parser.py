"""From a model's text to a decision.

The first marker decides, unless it is quoted or in a reasoning block. After `FINAL_ANSWER:`, all
is the answer. After `ACTION:` comes one call, and the rest is dropped: the model invented it.

Every pattern here scans forward once, so the time taken is linear in the reply.
"""

import json
import re
from typing import NamedTuple

from fagent.core.decisions import Act, Finish, Reject
from fagent.core.messages import Call
from fagent.core.values import json_text, make, parse_json

REMINDER = (
    ' Reply with ACTION: <tool name> | {"<argument>": <value>} to use a tool, or with '
    "FINAL_ANSWER: <your answer> to answer."
)
_TAG = "(?:think|thinking|thought|reasoning|reflection|scratchpad)"
_LANDMARK = re.compile(
    rf"""(?=[<\[`*_afAF])(?:
      (?P<reasoning> <(?P<tag>{_TAG})> .*? (?:</(?P=tag)>|\Z) | \[think\] .*? (?:\[/think\]|\Z) )
    | (?P<fence> `{{3,}} )
    | ``[^\n]*?(?:``|(?=\n)|\Z) | `[^`\n]*`?
    | (?<![a-z0-9_*]) (?P<bold>[*_]{{0,3}}) (?: (?P<action>action) | final[ _-]?answer )
      (?P<early>[*_]{{0,3}}) [ \t]{{0,3}} [:：] (?P<late>(?P=bold))?
    )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
# Some chat templates open the reasoning block themselves, so that a reply only closes it.
_OPENING = re.compile(rf"<{_TAG}>", re.IGNORECASE)
_CLOSING = re.compile(rf"^</{_TAG}>|</{_TAG}>(?=\s*\n\s?\S|\s*\**(?:action|final))", re.I | re.M)
_NO_TOOL = re.compile(
    r"[\s*`\"'(\[]*(?:none|null|n/a|no[ _](?:action|tool)|final[ _]answer|无)(?![\w-])", re.I
)
_NAME = re.compile(r"[\s*`\"'\[]*(\w(?:[-./\w]*\w)?)[*`\"'\]]*")
_LEAD = re.compile(  # what may stand between the name and the arguments
    r"[\s|｜(:：*]*+"
    r"(?:(?:action[ _]|tool[ _]|with )?(?:input|arg(?:ument)?s|param(?:eter)?s|参数)[*:：= ]+\s*)?"
    r"(?:`+(?:json5?|python)?\s*)?",
    re.IGNORECASE,
)
_BARE = re.compile(r"(?:\(\))?[ \t*`.。]*+(?:\n|\Z)")
_DATA = re.compile(r"""\A\s*[\["']|[{｛<]|\w ?[:：=]""")
_NEXT = re.compile(
    r"^[ \t*#>-]*(?:observation|result|output|final|action|thought)(?:[ _]answer)?\**[:：]",
    re.I | re.M,
)
_MORE = re.compile(r"\s*,\s*[\"']")
_INVENTED = re.compile(r"\n|(?:observation|result|final[ _]answer)\**[:：]", re.IGNORECASE)


class Marker(NamedTuple):
    thought: str
    is_action: bool
    end: int  # where the call or the answer begins
    closers: tuple[str, ...]  # of the fence and the emphasis that are open around it


def parse(reply: str, *, bare_json: bool = False) -> Act | Finish | Reject:
    r"""What a reply decides. With `bare_json`, JSON with no marker is an answer too.

    >>> parse('Look it up.\nACTION: search | {"q": "tea"}\nRESULT: 3 hits').calls[0].args
    {'q': 'tea'}
    >>> parse("**Final answer:** 42")
    Finish(text='42')
    """
    text = reply.replace("\r\n", "\n").removeprefix("\ufeff")
    decision, closing = _decision(text, reply, bare_json), _CLOSING.search(text)
    if not closing or _OPENING.search(text, 0, closing.start()):
        return decision
    if isinstance(decision, Act) and closing[0] in decision.calls[0].arguments:
        return decision
    return _decision(text[closing.end() :], reply, bare_json)


def _decision(text: str, reply: str, bare_json: bool) -> Act | Finish | Reject:
    marker = first_marker(text)
    if isinstance(marker, str):
        if bare_json and _is_json(marker):
            return make(Finish, text=marker, raw=reply)
        why = "named no tool and gave no answer" if marker else "was empty"
        return Reject(f"Your reply {why}.{REMINDER}", marker, raw=reply)
    if not marker.is_action:
        answer = text[marker.end :].strip()
        for closer in marker.closers:
            if answer.count(closer) % 2:
                answer = answer.removesuffix(closer).rstrip()
        if answer in ("", "<your answer>"):
            return Reject(f"Your answer was empty.{REMINDER}", marker.thought, raw=reply)
        return make(Finish, text=answer, raw=reply)
    try:
        return make(Act, calls=(_call(text, marker.end),), text=marker.thought, raw=reply)
    except ValueError as error:
        line = _INVENTED.split(text[marker.end :].strip(), maxsplit=1)[0]
        said = f"{marker.thought}\nACTION: {line}".strip()
        return Reject(f"Your action did not run: {error}.{REMINDER}", said, raw=reply)


def first_marker(text: str) -> Marker | str:
    """The marker that decides. If there is none, the text without its reasoning."""
    said, start, fenced, last_action = [], 0, False, text.rfind("\nACTION:")
    for found in _LANDMARK.finditer(text):
        if found["reasoning"]:
            said.append(text[start : found.start()])
            start = found.end()
        elif found["fence"]:
            fenced = not fenced
        elif found["bold"] is not None and _is_meant(found, start, last_action):
            thought = "".join(said) + text[start : found.start()]
            if fenced and len(thought.rpartition("```")[2].split()) < 2:
                thought = thought.rpartition("```")[0].rstrip("`")
            head, _, last = thought.rpartition("\n")
            thought = thought if last.strip(" \t#>*-0123456789.") else head
            bold = "" if found["early"] or found["late"] else found["bold"]
            closers = tuple(filter(None, ("```" * fenced, bold)))
            return Marker(thought.strip(), bool(found["action"]), found.end(), closers)
    return ("".join(said) + text[start:]).strip()


def _is_meant(found: re.Match[str], start: int, last_action: int) -> bool:
    """Whether a marker is used, and not quoted, or part of a sentence like "my next action: …"."""
    text, at = found.string, found.start()
    if at and text[at - 1] in "\"'“‘「«":
        return False
    if found["action"] and _NO_TOOL.match(text, found.end()):
        return False
    before = text[max(start, at - 20) : at].rstrip(" \t")
    if not before or before[-1] in "\n.!?。！？#>*-`":
        return True
    if not found["action"] and at < last_action:
        return False
    if found[0].isupper() or found["bold"]:
        return True
    if not found["action"]:
        return "_" in found[0]
    name = _NAME.match(text, found.end())
    return bool(name and text[name.end() : name.end() + 3].lstrip().startswith(("|", "｜")))


def _is_json(text: str) -> bool:
    try:
        parse_json(text.strip("`").removeprefix("json"))
    except ValueError:
        return False
    return True


def _call(text: str, at: int) -> Call:
    name = _NAME.match(text, at)
    if not name or (name[1] in ("json", "python") and "```" in name[0]):
        raise ValueError("it names no tool")
    lead = _LEAD.match(text, name.end())
    assert lead  # all of it is optional
    if text.startswith(("{", "｛"), lead.end()):
        return Call(name[1], _arguments(text, lead.end()))
    # A tool may be called bare, but not with `{}` in the place of arguments that were unreadable.
    announced = lead[0].strip(" \t\n*`()") or _DATA.search(_NEXT.split(text[lead.end() :], 1)[0])
    if announced or not _BARE.match(text, name.end()):
        raise ValueError("its arguments must be one JSON object, which is {} for none")
    return Call(name[1])


_prefix = json.JSONDecoder().raw_decode
_lenient = json.JSONDecoder(strict=False).decode
_TOKEN = re.compile(
    r"""\s*+(?: "(?P<double>[^"\\]*+(?:\\.[^"\\]*+)*+)" | '(?P<single>[^'\\]*+(?:\\.[^'\\]*+)*+)'
    | “(?P<curly>[^”]*+)” | (?P<word>[-+.\w]++)(?P<key>(?=\s*[:：]))?
    | (?P<sign>[][{}:,｛｝：，]) )""",
    re.DOTALL | re.VERBOSE,
)
_AS_JSON = {"True": "true", "False": "false", "None": "null"} | dict(
    zip("｛｝：，", "{}:,", strict=True)
)
_REQUOTED = {"\\'": "'", '"': '\\"'}


def _arguments(text: str, at: int) -> str:
    """The object that begins at `at`, as JSON: as written if it can be. It is never completed."""
    try:
        try:
            end = _prefix(text, at)[1]
            arguments = text[at:end]
        except ValueError:
            respelled, end = _respelled(text, at)
            arguments = json_text(_lenient(respelled))
        parse_json(arguments)
        if _MORE.match(text, end):  # it closed too early, and some would be left out
            raise ValueError
    except (ValueError, RecursionError):
        raise ValueError("its arguments are cut off or are not valid JSON") from None
    return arguments


def _respelled(text: str, at: int) -> tuple[str, int]:
    """JSON for an object with other quotes, bare keys, Python's constants or trailing commas."""
    depth, pieces = 0, [""]
    while (depth or len(pieces) == 1) and (token := _TOKEN.match(text, at)):
        at, kind = token.end(), token.lastgroup or ""
        if kind in ("word", "sign"):
            piece = _AS_JSON.get(token[kind], token[kind])
        else:
            inside = token["word" if kind == "key" else kind]
            piece = '"' + re.sub(r'\\.|"', lambda m: _REQUOTED.get(m[0], m[0]), inside) + '"'
        if piece in ("}", "]") and pieces[-1] == ",":
            pieces.pop()
        pieces.append(piece)
        depth += (piece in ("{", "[")) - (piece in ("}", "]"))
    return " ".join(pieces), at
