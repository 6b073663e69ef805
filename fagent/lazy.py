"""Names that are imported when they are first used."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def lazy_imports(package: str, names: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the names in each of its modules, between spaces."""
    homes = {name: module for module, listed in names.items() for name in listed.split()}

    def attribute(name: str) -> Any:
        if name in homes:
            value = getattr(import_module(f"{package}.{homes[name]}"), name)
            setattr(sys.modules[package], name, value)
            return value
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return attribute


def view(name: str, value: object) -> Any:
    """Draw a value with the function `name` of `fagent.render`.

    A notebook asks a state or a trace to draw itself. This keeps drawing out of the kernel.
    """
    return getattr(import_module("fagent.render"), name)(value)
