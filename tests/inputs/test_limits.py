"""Past a limit, and on any input at all, a parser gives data or a ScenarioError."""

import json
from contextlib import suppress

import paper
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sim
from sim.inputs.files.delimited import read_table
from sim.inputs.files.documents import parse_document, to_yaml
from sim.inputs.files.tree import Place
from sim.spec.units import UNITS, parse

SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=8),
    st.sampled_from(["1 GB", "5%", "1e400", "trn2", "auto", "0", "-1 s", "a.yaml", "fixed", "."]),
)
KEYS = st.sampled_from(["name", "base", "kind", "min", "path", "log", "set", "chips", "x", 1])
DATA = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=6
)


def refusal(tmp_path, text):
    (tmp_path / "big.yaml").write_text(text)
    with pytest.raises(sim.ScenarioError) as caught:
        sim.load(tmp_path / "big.yaml")
    return str(caught.value)


def test_aliases_cannot_multiply_a_small_file(tmp_path):
    lines = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]" for i in range(1, 30)]
    assert "1,500,000 values" in refusal(tmp_path, "\n".join(["a0: &a0 [x]", *lines]))
    assert "no anchor" in refusal(tmp_path, "a: &a [*a]")


def test_nesting_is_limited_also_through_aliases(tmp_path):
    assert "nested more than 64" in refusal(tmp_path, "a: " + "[" * 65 + "]" * 65)
    assert "nest" in refusal(tmp_path, "a: " + "[" * 100_000)
    chain = [f"a{i}: &a{i} [*a{i - 1}]" for i in range(1, 100)]
    assert "nested more than 64" in refusal(tmp_path, "\n".join(["a0: &a0 []", *chain]))


def test_listed_jobs_are_limited(monkeypatch):
    monkeypatch.setattr("sim.inputs.scenarios.resolving.MAX_LISTED_JOBS", 2)
    with pytest.raises(sim.ScenarioError, match="may list 2 jobs, and this has 3"):
        sim.load(paper.ring(jobs=[{}] * 3))


def test_a_dict_that_holds_itself():
    scenario = paper.ring()
    scenario["jobs"].append(scenario)
    with pytest.raises(sim.ScenarioError, match="holds itself"):
        sim.load(scenario)


def test_files_cannot_extend_each_other_without_end(tmp_path):
    for index in range(50):
        (tmp_path / f"{index}.yaml").write_text(f"extends: {index + 1}.yaml")
    assert "more than 32 files" in refusal(tmp_path, "extends: 0.yaml")


def test_sizes_are_limited(tmp_path):
    with open(tmp_path / "huge.yaml", "wb") as file:
        file.truncate(33 << 20)
    assert "limit of 32 MiB" in refusal(tmp_path, "extends: huge.yaml")
    assert "at most 16,777,216" in refusal(tmp_path, to_yaml({"cluster": paper.cluster(chips=1e9)}))
    with pytest.raises(sim.ScenarioError, match="1,000,000 points"):
        sim.sweep(paper.ring(), {"seed": range(1000), "bands": range(1, 1001)})


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers(-(10**20), 10**20)
        | st.floats(-1e9, 1e9)
        | st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn", "Zl", "Zp", "Cf"]))
        | st.sampled_from(["1e9", "no", "null", "007", "1_000", "2027-03-01"]),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("ab1. :", max_size=3), inner),
        max_leaves=8,
    )
)
def test_yaml_and_json_read_back_what_was_written(data):
    assert parse_document(to_yaml(data), Place("x")) == data
    assert parse_document(json.dumps([data]), Place("x")) == [data]


@given(st.sampled_from(list(UNITS)), st.text("0123456789.,_ eE+-GiBbs/%mµ'", max_size=12))
def test_any_text_is_a_finite_quantity_or_refused(kind, text):
    with suppress(ValueError):
        assert abs(parse(kind, text)) <= 1e30


def paths(node, prefix=""):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield f"{prefix}{key}"
        if isinstance(child, dict | list):
            yield from paths(child, f"{prefix}{key}.")


FULL = paper.training(campaign={"failures": [{"component": "chip", "mtbf": "1 h"}]})
PATHS = [*paths(sim.load(FULL).model_dump(mode="json")), "extends", "set", "expect.summary.chips"]


@settings(max_examples=400)
@given(st.sampled_from(PATHS), DATA)
def test_any_value_at_any_path_loads_or_is_refused(path, value):
    try:
        scenario = sim.load(FULL, {path: value})
    except sim.ScenarioError as error:
        assert error.placed  # noqa: PT017
    else:
        assert sim.load(json.loads(scenario.model_dump_json())) == scenario


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 400), st.integers(0, 9), st.text("[]{}:,&*!|>?-#'\"\n\t %\\a1\0é", max_size=4)
)
def test_any_damage_to_a_file_loads_or_is_refused_with_its_name(tmp_path, at, cut, noise):
    text = to_yaml(FULL)
    (tmp_path / "x.yaml").write_text(text[:at] + noise + text[at + cut :], encoding="utf-8")
    try:
        assert sim.load(tmp_path / "x.yaml").cluster.chips >= 1
    except sim.ScenarioError as error:
        assert "x.yaml" in str(error)  # noqa: PT017


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text('ab,;"\n\t 0123.:/-%e', max_size=40))
def test_any_table_is_read_or_refused(tmp_path, text):
    (tmp_path / "x.csv").write_text("a,b\n" + text)
    with suppress(sim.ScenarioError):
        table = read_table(tmp_path / "x.csv", {"a": [], "b": []})
        for row in table.rows:
            for accessor in (table.number, table.count, table.moment):
                with suppress(sim.ScenarioError):
                    assert abs(accessor(row, "a") or 0) <= 1e30
