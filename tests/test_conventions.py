"""Rules for the source that no linter checks."""

import ast
from collections import defaultdict
from pathlib import Path

import simpy

PACKAGE = Path(__file__).parents[1] / "sim"
SOURCES = {x.relative_to(PACKAGE): ast.parse(x.read_text("utf-8")) for x in PACKAGE.rglob("*.py")}


def type_names(module):
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            yield node.name.lstrip("_")
        elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            name = target.id.lstrip("_")
            if name[:1].isupper() and not name.isupper() and "TypeVar" not in ast.unparse(node):
                yield name


def test_each_type_name_has_one_meaning():
    homes = defaultdict(list)
    for path, module in SOURCES.items():
        for name in type_names(module):
            homes[name].append(path.name)
    assert "Result" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_no_private_field_of_simpy_is_touched():
    private = {"_ok", "_value", "_defused", "_now", "_eid", "_active_proc", "_target", "_generator"}
    assert all(hasattr(simpy.Environment().timeout(1), name) for name in ("_ok", "_value"))
    used = {
        (path.name, node.attr if isinstance(node, ast.Attribute) else node.value)
        for path, module in SOURCES.items()
        if path.parts[0] in ("engine", "campaign")
        for node in ast.walk(module)
        if (isinstance(node, ast.Attribute) and node.attr in private)
        or (isinstance(node, ast.Constant) and node.value in private)
    }
    assert used == set()
