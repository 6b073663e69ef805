"""Where recordings lie: in `recordings/MODULE/`, beside the module."""

import os
import re
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

import pytest


def place(module: Path, name: str, has_twin: bool = False) -> Path:
    """A file that every file system keeps apart from the others.

    `has_twin` says that another test's name differs from this one only in letter case.

    >>> place(Path("test_shop.py"), "test_refund[7]").as_posix()
    'recordings/test_shop/test_refund[7].jsonl'
    """
    folder = module.parent / "recordings" / module.stem
    safe = re.sub(r"[^\w.\[\]-]+", "_", name, flags=re.ASCII)[:100]
    needs_digest = safe != name or re.search(r"\[.*[A-Z]", name)
    if needs_digest or (has_twin and not _holds(folder, f"{safe}.jsonl")):
        safe += "-" + sha256(ascii(name).encode()).hexdigest()[:8]
    return folder / f"{safe}.jsonl"


def _holds(folder: Path, name: str) -> bool:
    """Whether a file has just this name, even where the file system ignores letter case."""
    return folder.is_dir() and name in os.listdir(folder)


def place_of_test(item: pytest.Item) -> Path:
    """The file of a test's recording."""
    marker = item.get_closest_marker("recorded")
    options = {} if marker is None else marker.kwargs
    given = options.get("path") or (marker and next(iter(marker.args), None))
    if given:
        return Path(os.path.normpath(item.path.parent / given))
    has_twin = _has_twin(item)
    plain = place(item.path, with_classes(item, item.name), has_twin)
    if "[" not in item.name or plain.exists():
        return plain
    from fagent.testing.recordings.masks import Masks

    name = Masks(options.get("secrets", ())).hidden(item.name)  # a parameter may be a secret
    return place(item.path, with_classes(item, name), has_twin)


def with_classes(node: pytest.Item | pytest.Collector, name: str) -> str:
    """A name, after those of the classes that the node is in."""
    classes = [each.name for each in node.listchain() if isinstance(each, pytest.Class)]
    return ".".join([*classes, name])


def _has_twin(item: pytest.Item) -> bool:
    """It looks in the module itself, so that the answer is the same whichever tests are chosen."""
    for parent, node in pairwise(item.listchain()):
        if isinstance(parent, pytest.Module | pytest.Class):
            name = node.name.partition("[")[0]
            if any(other != name and other.lower() == name.lower() for other in dir(parent.obj)):
                return True
    return False
