"""The package as a whole: its floors, its names, its imports and its types."""

import ast
import doctest
import graphlib
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import fagent

PACKAGE = Path(fagent.__file__).parent
MODULES = sorted(PACKAGE.rglob("*.py"))
FLOORS = [
    "lazy secrets",
    "core",
    "tools models rules",
    "store trace",
    "loop render",
    "chat batch concurrency progress driving journal notebook transcripts",
    "experiments testing patterns temporal otel ag_ui",
    "cli __main__ __init__",
]
FLOOR = {name: number for number, names in enumerate(FLOORS) for name in names.split()}
IMPURE = {"os", "time", "random", "datetime", "pathlib", "asyncio", "threading", "socket", "uuid"}


def imports(node):
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


def home(name):
    """The part of the package that an imported name comes from."""
    part = name.split(".")[1]
    return (
        part
        if part in FLOOR
        else getattr(getattr(fagent, part), "__module__", "").partition(".")[2].split(".")[0]
    )


def test_each_floor_imports_only_from_those_below():
    for path in MODULES:
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imports(ast.parse(path.read_text(encoding="utf-8"))):
            if name.startswith("fagent."):
                assert FLOOR.get(home(name), 0) <= FLOOR[part], f"{path} imports {name}"
            assert part != "core" or name.split(".")[0] not in IMPURE, f"{path} imports {name}"


def module_name(path):
    name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    return name.removesuffix(".__init__")


def test_no_files_import_each_other_in_a_circle():
    names = {module_name(path) for path in MODULES}
    needs = {}
    for path in MODULES:
        imported = imports(ast.parse(path.read_text(encoding="utf-8")))
        modules = {name if name in names else name.rpartition(".")[0] for name in imported}
        needs[module_name(path)] = (modules & names) - {module_name(path)}
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(names)


def test_every_exported_name_is_in_the_reference():
    reference = (PACKAGE.parent / "docs" / "api.md").read_text(encoding="utf-8")
    for module in (
        "fagent",
        "fagent.experiments",
        "fagent.models",
        "fagent.tools",
        "fagent.testing",
        "fagent.transcripts",
    ):
        for name in importlib.import_module(module).__all__:
            assert getattr(sys.modules[module], name) is not None
            assert f"`{name}`" in reference or f"`{name}(" in reference, name


def test_importing_and_making_an_agent_loads_nothing_heavy():
    code = """if True:
        import sys
        from fagent import Agent, run
        for model in ("local", "openai:a", "anthropic:a", "gemini:a"):
            Agent(model)
        print(*sys.modules)"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "pydantic",
        "rich",
        "click",
        "openai",
        "anthropic",
        "google.genai",
        "xllamacpp",
        "asyncio",
    }


@pytest.mark.parametrize(
    "path", [p for p in MODULES if ">>> " in p.read_text(encoding="utf-8")], ids=lambda p: p.stem
)
def test_docstring_examples(path):
    failed, tried = doctest.testmod(importlib.import_module(module_name(path)))
    assert tried and not failed
