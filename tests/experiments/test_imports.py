import ast
import importlib
from pathlib import Path

import fagent.experiments


def test_the_experiments_stand_on_public_names_alone():
    for path in Path(fagent.experiments.__file__).parent.glob("*.py"):
        if path.name == "reports.py":  # it only draws tables
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            module = getattr(node, "module", None) or ""
            if module.startswith("fagent") and not module.startswith("fagent.experiments"):
                assert module in ("fagent", "fagent.rules", "fagent.tools"), path.name
                exported = importlib.import_module(module).__all__
                assert all(alias.name in exported for alias in node.names), path.name
