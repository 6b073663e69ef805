"""`skills`: folders of instructions in the Agent Skills format (agentskills.io/specification).

The model is always shown each skill's name and description. It reads the instructions when it wants
them, and the skill's other files when those mention them.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from fagent import ToolError, UsageError
from fagent.tools import Tool, file_reader, tool

_PAGE = 40_000  # characters. The format advises instructions of half that at most.
_DEEPEST = 4  # how many folders down a skill may lie
_MOST_LISTED = 50  # of a skill's other files
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_INTRODUCTION = (
    "Read a skill: instructions for one kind of task. When a task fits one of the skills below, "
    "read that skill before you begin, and follow it."
)


def skills(*folders: str | os.PathLike[str]) -> list[Tool[Any]]:
    """The tool `read_skill`, for the skills under these folders. With no skills, there is no tool.

    A skill is a folder with a `SKILL.md`. Where two of the given folders have a skill of one name,
    the first one's is used. Nothing is read from outside a skill's own folder, and nothing is run.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     text = "---\\nname: tea\\ndescription: How to make tea.\\n---\\nBoil water."
    ...     _ = Path(folder, "SKILL.md").write_text(text)
    ...     (read_skill,) = skills(folder)
    ...     read_skill.description.splitlines()[-1], read_skill("tea")
    ('- tea: How to make tea.', 'Boil water.')
    """
    by_name: dict[str, _Skill] = {}
    for folder in folders:
        for name, skill in _skills_under(Path(folder).expanduser()).items():
            by_name.setdefault(name, skill)
    offered = {name: skill for name, skill in sorted(by_name.items()) if skill.is_for_models}
    if not offered:
        return []
    catalogue = "\n".join(f"- {name}: {skill.description}" for name, skill in offered.items())
    description = f"{_INTRODUCTION}\n\n{catalogue}"
    reader = _SkillReader(offered)
    return [tool(reader.read_skill, description=description, read_only=True, max_chars=2 * _PAGE)]


@dataclass(frozen=True)
class _Skill:
    name: str
    description: str
    is_for_models: bool
    path: Path  # of its SKILL.md
    read: Callable[..., str]  # a `file_reader`, which keeps to the skill's folder


@dataclass(frozen=True)
class _SkillReader:
    by_name: Mapping[str, _Skill]

    def read_skill(self, name: str, file: str = "", offset: int = 0) -> str:
        """Read a skill.

        Args:
            file: To read another of the skill's files, its path within the skill.
            offset: Characters to skip.
        """
        skill = self.by_name.get(name)
        if skill is None:
            raise ToolError(f"There is no such skill. The skills are: {', '.join(self.by_name)}.")
        text = skill.read(file or skill.path.name, offset)
        if file or offset:
            return text
        front_matter = _FRONT_MATTER.match(text)
        instructions = text[front_matter.end() if front_matter else 0 :].strip()
        others = list(islice(_other_files(skill.path), _MOST_LISTED))
        if not others:
            return instructions
        files = ", ".join(others)
        return f'{instructions}\n\n[Other files, to read by name="{name}" and file=: {files}]'


def _other_files(path: Path) -> Iterator[str]:
    for folder, inner_folders, names in os.walk(path.parent):
        inner_folders[:] = sorted(filter(_is_content, inner_folders))
        for name in sorted(filter(_is_content, names)):
            if Path(folder, name) != path:
                yield Path(folder, name).relative_to(path.parent).as_posix()


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in ("node_modules", "__pycache__")


# Finding skills


def _skills_under(folder: Path) -> dict[str, _Skill]:
    if not folder.is_dir():
        raise UsageError(f"skills takes folders, and {str(folder)!r} is not one.")
    by_name: dict[str, _Skill] = {}
    for skill in map(_skill_at, _skill_files(folder.absolute(), _DEEPEST)):
        first = by_name.setdefault(skill.name, skill)
        if not first.path.samefile(skill.path):
            raise UsageError(
                f"{first.path} and {skill.path} both have the name {skill.name!r}. Rename one."
            )
    return by_name


def _skill_files(folder: Path, depth: int) -> list[Path]:
    entries = sorted(entry for entry in folder.iterdir() if _is_content(entry.name))
    own = [entry for entry in entries if entry.name.lower() == "skill.md"]
    if own or depth == 0:
        return own[:1]
    return [path for entry in entries if entry.is_dir() for path in _skill_files(entry, depth - 1)]


def _skill_at(path: Path) -> _Skill:
    """As the format's guide advises, a name may be missing, or differ from that of its folder."""
    read = file_reader(path.parent, page=_PAGE)
    try:
        fields = _fields_of(read(path.name))
    except ToolError as error:
        cause = str(error).partition(". ")[0].removesuffix(".")  # the rest is advice for a model
        raise UsageError(
            f"The skill {path} cannot be read: {cause}. Save it as UTF-8, in the skill's folder."
        ) from None
    except ValueError as error:
        raise UsageError(f"The skill {path} cannot be used. {error}") from None
    return _Skill(
        name=" ".join(fields.get("name", "").split()) or path.parent.name,
        description=" ".join(fields["description"].split()),
        is_for_models=fields.get("disable-model-invocation", "").lower() != "true",
        path=path,
        read=read,
    )


# Reading the front matter


def _fields_of(text: str) -> dict[str, str]:
    """The fields of a SKILL.md whose values are text."""
    front_matter = _FRONT_MATTER.match(text)
    if front_matter is None:
        raise ValueError("It must begin with its name and description, between two lines of ---.")
    # Text that was pasted from a web page has non-breaking spaces, which YAML takes for letters.
    parsed = _parsed((front_matter[1] or "").replace("\xa0", " "))
    items = parsed.items() if isinstance(parsed, dict) else ()
    fields = {key: value for key, value in items if isinstance(value, str)}
    if not fields.get("description", "").strip():
        raise ValueError('Between the lines of --- it needs: description: "When to use it."')
    return fields


def _parsed(front_matter: str) -> object:
    import yaml  # only an agent with skills needs it

    # `BaseLoader` makes only text, lists and maps, so that the name 2024 is not taken for a number.
    try:
        return yaml.load(front_matter, yaml.BaseLoader)
    except yaml.YAMLError:
        pass
    # Other programs accept "description: Use when: ..." with no quotes, so many skills have that.
    quoted = re.sub(
        r"""^([\w-]+): +([^\s"'|>].*)$""",
        lambda line: f"{line[1]}: {json.dumps(line[2], ensure_ascii=False)}",
        front_matter,
        flags=re.MULTILINE,
    )
    try:
        return yaml.load("\n" + quoted, yaml.BaseLoader)  # the first line of the file is ---
    except yaml.YAMLError as error:
        raise ValueError(f"What is between the lines of --- is not YAML: {error}") from None
