"""Every key of a scenario is documented, and moves some output."""

import re
from functools import cache
from pathlib import Path

import pytest
from promises.key_moves import FILES, MOVES
from pydantic import BaseModel

import sim
from sim.inputs.scenarios.schema import scenario_schema
from sim.spec.base import Spec, _leaves

DOCS = Path(__file__).parents[2] / "docs"
FILLED_IN = {"rows", "recording"}
"""The loader writes these from a file, and the readers' tests cover them."""
NOT_READ_BY_RUN = {
    "Scenario.sweep": "studies/test_sweep.py",
    "Scenario.cases": "studies/test_sweep.py",
    "Case.name": "studies/test_sweep.py",
    "Case.set": "studies/test_sweep.py",
    "Case.expect": "studies/test_sweep.py",
    "Scenario.uncertain": "studies/forecast",
    **{f"Uncertainty.{key}": "studies/forecast" for key in ("p10", "p90", "min", "max")},
    "Bound.chance": "studies/forecast",
    "Scenario.description": "cli/test_run.py",
    "Sourced.description": "cli/test_run.py",
    "Source.source": "cli/test_run.py",
    "Range.p10": "views/test_caveats.py",
    "Scenario.resolved": "inputs/test_loading.py",
    "Library.cores_as_ranks": "collectives",
}
"""These keys are for other commands. Each is given with the tests that show its effect."""


def owner(model, key):
    """`Class.key`, for the class that declares the key."""
    declaring = next(base for base in model.__mro__ if key in base.__annotations__)
    return f"{declaring.__name__}.{key}"


def keys(model=sim.Scenario):
    found = set()
    for key, field in model.model_fields.items():
        if key not in FILLED_IN:
            found.add(owner(model, key))
            for leaf in _leaves(field.annotation):
                if isinstance(leaf, type) and issubclass(leaf, Spec):
                    found |= keys(leaf)
    return found


def keys_along(node, path):
    """The keys that an override's path passes through."""
    while path and node is not None:
        if isinstance(node, dict):
            part = max((key for key in node if f"{path}.".startswith(f"{key}.")), key=len)
            node = node[part]
        elif isinstance(node, BaseModel):
            part = path.partition(".")[0]
            yield owner(type(node), part)
            if "kind" in type(node).model_fields:
                yield owner(type(node), "kind")
            node = getattr(node, part)
        else:
            part = path.partition(".")[0]
            node = node[int(part)] if part.isdigit() else next(n for n in node if n.name == part)
        path = path[len(part) + 1 :]


@pytest.fixture(autouse=True)
def _with_files(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / "keys"
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    monkeypatch.chdir(folder)


def output(scenario):
    result = sim.run(scenario)
    result.summary["wall_s"] = 0
    tables = [table.to_numpy().tolist() for table in result.tables.values()]
    return repr([result.summary, tables]), str(result)


@cache
def unmoved(number):
    return output(sim.load(MOVES[number].scenario, MOVES[number].given))


REFUSALS = {
    "cluster.chip.cores",
    "cluster.chip.memory",
    "jobs.0.check_memory",
    "jobs.0.replicate",
    "jobs.0.parallel.dp",
}
"""All that these do is to refuse what cannot be."""


@pytest.mark.parametrize("move", MOVES, ids=lambda move: move.path)
def test_a_key_moves_the_output(move):
    before = unmoved(next(i for i, other in enumerate(MOVES) if other[:2] == move[:2]))
    start = sim.load(move.scenario, move.given)
    if move.path in REFUSALS:
        with pytest.raises(sim.ScenarioError):
            sim.run(start, {move.path: move.value})
    else:
        assert output(sim.load(start, {move.path: move.value})) != before


def test_every_key_has_a_move():
    moved = set()
    for scenario, given, path, value in MOVES:
        changes = given if path in REFUSALS else given | {path: value}
        moved.update(keys_along(sim.load(scenario, changes), path))
    assert sorted(keys() - moved - NOT_READ_BY_RUN.keys()) == []


def test_every_key_and_every_enumerated_value_is_documented():
    text = "\n".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.DOTALL))
    words = set(re.findall(r"[\w-]+", code))
    assert sorted(key for key in keys() if key.partition(".")[2] not in words) == []
    assert sorted(set(enumerated(scenario_schema())) - words) == []


def enumerated(schema):
    if isinstance(schema, dict):
        yield from (value for value in schema.get("enum", ()) if isinstance(value, str))
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from enumerated(child)
