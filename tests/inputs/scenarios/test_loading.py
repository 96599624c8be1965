import json
import pickle
import re
import shutil
from datetime import date
from pathlib import Path

import jsonschema
import numpy as np
import paper
import pytest

import sim
from sim.inputs.files.documents import read_document
from sim.inputs.scenarios import catalog
from sim.inputs.scenarios.loading import load_cluster, load_entry
from sim.inputs.scenarios.schema import scenario_schema

JOB = """\
cluster:
  system: trn2-ultraserver
  chips: 128
jobs:
  - name: pretrain
    model: llama-3.1-8b
    seq_len: 8192
    global_batch: 64
    parallel: {tp: 8}
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.yaml").write_text(JOB)


def refusal(source, overrides=None):
    with pytest.raises(sim.ScenarioError) as caught:
        sim.load(source, overrides)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "text", "foreign"),
    [
        ("nxd.yaml", "model_source: hf\ndistributed_strategy: {zero1: true}\n", True),
        ("train.sh", "torchrun pretrain_gpt.py --num-layers 2\n", True),
        ("not-yaml.sh", "set -e\necho nodes: 2\ntorchrun pretrain_gpt.py\n", True),
        ("typo.yaml", JOB.replace("jobs", "job"), False),
        ("unclosed.yaml", JOB.replace("}", ""), False),
    ],
)
def test_another_tools_file_is_pointed_to_import(name, text, foreign):
    Path(name).write_text(text)
    assert ("`ultrasim import FILE`" in refusal(name)) == foreign


def test_every_source_gives_the_same_scenario():
    scenario = sim.load("job.yaml")
    data = read_document("job.yaml") | {"name": "job"}
    Path("job.json").write_text("// A remark\n" + json.dumps(data, indent="\t"))
    dump = scenario.model_dump(mode="json")
    for source in (Path("job.yaml"), "job.json", data, scenario, dump, scenario.model_dump()):
        assert sim.load(source) == scenario
    assert pickle.loads(pickle.dumps(scenario)) == scenario
    assert (scenario.cluster.chip.name, scenario.jobs[0].model.hidden) == ("trainium2", 4096)


@pytest.mark.parametrize(
    "content",
    [
        JOB.encode("utf-8-sig"),
        JOB.replace("\n", "\r\n").encode("utf-16"),
        JOB.replace(" ", "\u00a0").encode(),
        f"```yaml\n{JOB}```\n".encode(),
        JOB.replace("128", '"128"').replace("8192", "8_192").replace("64", "6.4e1").encode(),
        JOB.replace("trn2-ultraserver", "Trn2 UltraServer").replace("llama-", "Llama").encode(),
        JOB.replace("trn2-ultraserver", "trn2u.48xlarge").encode(),
        f"---\n{JOB}    kind: Training\n    precision: BF16\nfaults:\n---\n".encode(),
    ],
)
def test_a_scenario_as_people_type_it(content):
    clean = sim.load("job.yaml")
    Path("job.yaml").write_bytes(content)
    assert sim.load("job.yaml") == clean


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "seq_len",
            "seq_length",
            r'job.yaml:7: .*unknown key "seq_length". Did you mean "seq_len"',
        ),
        ("parallel: {tp: 8}", "tp: 8", r"job.yaml:9: .*goes under `parallel`"),
        ("parallel: {tp: 8}", "op: all_reduce", r"job.yaml:9: .*`kind: collective`"),
        ("    seq_len: 8192\n", "", r"job.yaml:5: jobs.pretrain: `seq_len` is missing"),
        ("ultraserver", "ultraservr", r'job.yaml:2: .*Did you mean "trn2-ultraserver"'),
        ("llama-3.1-8b", "lama-3.1-8b", r'job.yaml:6: .*Did you mean "llama-3.1-8b"'),
        ("llama-3.1-8b", "mine.json", r"job.yaml:6: there is no file mine.json"),
        ("128", "-1", r"job.yaml:3: cluster.chips: must be at least 1, not -1"),
        ("128", "true", r"job.yaml:3: cluster.chips: true is not a whole number"),
        ("128", "128.000", r"job.yaml:3: .*no point"),
        ("128", ".nan", r"job.yaml:3: .*not a whole number"),
        ("128", "128\n  chips: 64", r'job.yaml:4: "chips" is also given at job.yaml:3'),
        ("128", "128\n  nic: {bandwidth: 200}", r"job.yaml:4: cluster.nic.bandwidth: .*unit"),
        ("128", "128\n  ranks_per_chip: 3", r"job.yaml:4: .*does not divide"),
        ("{tp: 8}", "{schedule: gpip}", r'job.yaml:9: .*Did you mean "gpipe"'),
        ("{tp: 8}", "{tp: 1,024}", r"job.yaml:9: .*without commas"),
        ("jobs:", "campaign: {start_date: 1/3/2027}\njobs:", r"job.yaml:4: .*day or the month"),
        ("{tp: 8}", "8", r"job.yaml:9: jobs.pretrain.parallel: must be a mapping, not 8"),
        ("{tp: 8}", "{}\n    placement: packd", r'job.yaml:10: .*"packed".*also be a list'),
        ("{tp: 8}", "{}\n    placement:\n    - 0\n    - x", r"job.yaml:12: .*placement.1: "),
        ("{tp: 8}", "{}\n    kind: trainng", r'job.yaml:10: .*Did you mean "training"'),
        ("{tp: 8}", "{tp: 8", r"job.yaml:9: not valid YAML"),
        ("  chips", "\tchips", r"job.yaml:3: .*tabs"),
        ("128", "!!python/object/apply:os.getcwd []", r"job.yaml:3: the tag"),
        ("128", "128\a", r"job.yaml:3: the character"),
        ("jobs:", "---\njobs:", r"job.yaml:4: a second document"),
        ("jobs:", "extends: job.yaml\njobs:", r"job.yaml:4: .*leads back to itself"),
        ("jobs:", "expect: {mfu: {min: 0}}\njobs:", r"job.yaml:4: .*summary.KEY"),
        ("jobs:", "expect: {summary.wall_s: {max: 1 GB}}\njobs:", r"job.yaml:4: .*unit of time"),
        ("jobs:", "expect: {summary.chips: {min: 2, max: 1}}\njobs:", r"job.yaml:4: .*Swap"),
        ("jobs:", "sweep: {seed: []}\njobs:", r"job.yaml:4: sweep.seed: .*at least 1 item"),
        ("jobs:", "jobs:\n  - {name: pretrain, kind: fixed, runtime: 1 s}", r"job.yaml:6: .*two"),
        (JOB, "", r"job.yaml:1: .*holds nothing"),
    ],
)
def test_an_error_has_its_line_its_cause_and_a_way_out(old, new, said):
    Path("job.yaml").write_text(JOB.replace(old, new))
    assert re.match(said, refusal("job.yaml"))


def test_all_unknown_keys_are_reported_at_once_in_the_order_of_the_file():
    text = JOB.replace("seq_len", "seq_length").replace("{tp: 8}", "&p {tq: 8, pq: 2}")
    text = f"sed: 1\n{text}  - {{name: b, parallel: *p}}\n".replace("128", "-1\n  chps: 2")
    Path("job.yaml").write_text(text)
    found = [
        re.match(r'job.yaml:(\d+): .*unknown key "(\w+)"', x)
        for x in refusal("job.yaml").split("\n")
    ]
    assert [f"{x[1]} {x[2]}" for x in found] == [
        "1 sed",
        "5 chps",
        "9 seq_length",
        "11 tq",
        "11 pq",
    ]
    many = refusal(paper.ring(**{f"key{i}": 1 for i in range(60)}))
    assert many.endswith("There are 10 more unknown keys.")


@pytest.mark.parametrize(
    ("written", "tokens"),
    [("30T", 30e12), ("15B", 15e9), ("4M", 4e6), ("1.4 trillion", 1.4e12), ("15e12", 15e12)],
)
def test_tokens_may_have_a_suffix(written, tokens):
    Path("job.yaml").write_text(f"{JOB}    tokens: {written}\n")
    assert sim.load("job.yaml").jobs[0].tokens == tokens


@pytest.mark.parametrize("written", ["30TB", "1,500B", "0.0001k", "-1T", "1e9T", "T"])
def test_tokens_that_are_unclear_are_refused(written):
    assert "jobs.pretrain.tokens" in refusal("job.yaml", {"jobs.pretrain.tokens": written})


def test_errors_in_json_have_lines_and_errors_in_dicts_have_paths():
    data = paper.ring(seed="x", name="🚀")
    Path("job.json").write_text(json.dumps({"seed": 0} | data, indent=1))
    assert refusal("job.json").startswith("job.json:2: seed: ")
    assert refusal(data).startswith("seed: ")
    assert sim.load("job.json", {"seed": 1}).name == "🚀"
    assert refusal(paper.ring(cluster={"system": "x"})).startswith("cluster.system: there is no")


def test_paths_start_at_the_file_that_holds_them():
    Path("base/parts").mkdir(parents=True)
    Path("base/parts/chip.yaml").write_text("base: trainium1\nmemory: 1 GiB")
    Path("base/parts/system.yaml").write_text("system: trn2\nchip: chip.yaml\npue: 1.5")
    Path("base/job.yaml").write_text(JOB.replace("trn2-ultraserver", "parts/system.yaml"))
    Path("child.yaml").write_text("extends: base/job.yaml\nname: child\ncluster: {chips: 16}")
    scenario = sim.load("child.yaml")
    cluster = scenario.cluster
    assert (cluster.chips, cluster.pue, cluster.chip.memory) == (16, 1.5, 2**30)
    assert cluster.chip.flops == load_cluster({"system": "trn1"}).chip.flops

    Path("base/parts/chip.yaml").write_text("base: trainium1\nmemory: lots")
    assert refusal("child.yaml").startswith("base/parts/chip.yaml:2: cluster.chip.memory: ")

    shutil.rmtree("base")
    assert sim.load(scenario, {"cluster.chips": 32}).cluster.chip == cluster.chip
    assert sim.load(scenario.model_dump(mode="json")) == scenario


def test_set_changes_one_key_of_a_job_that_a_file_extends():
    Path("more.yaml").write_text("extends: job.yaml\nset:\n  jobs.pretrain.model.layers: 2")
    scenario = sim.load("more.yaml")
    job = scenario.jobs[0]
    assert (scenario.name, job.model.layers, job.parallel.tp) == ("more", 2, 8)
    assert sim.load("more.yaml", {"jobs.0.model.layers": 3}).jobs[0].model.layers == 3
    Path("more.yaml").write_text("extends: job.yaml\nset:\n  jobs.other.seq_len: 2")
    assert refusal("more.yaml").startswith('more.yaml:3: jobs has no item "other"')


def test_a_file_that_an_override_names_is_read_each_time(monkeypatch):
    scenario = sim.load("job.yaml")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for layers in (2, 3):
        Path("model.yaml").write_text(f"base: gpt-2\nlayers: {layers}")
        scenario = sim.load(scenario, {"jobs.0.model": "model.yaml"})
        assert scenario.jobs[0].model.layers == layers


def test_mappings_merge_and_lists_are_replaced():
    stock = sim.load("job.yaml").cluster
    line = {"name": "x", "wiring": "ring", "size": 16, "bandwidth": "1 GB/s"}
    changes = {"nic": {"count": 2}, "chip": {"memory": "1 GB"}, "scale_up": [line]}
    extended = sim.load({"extends": "job.yaml", "cluster": changes}).cluster
    assert extended == sim.load("job.yaml", {"cluster": changes}).cluster
    assert (extended.nic.count, extended.nic.bandwidth) == (2, stock.nic.bandwidth)
    assert (extended.chip.memory, extended.chip.flops) == (1e9, stock.chip.flops)
    assert len(extended.scale_up) == 1
    assert "scale_up" in stock.sources.keys() - extended.sources.keys()


@pytest.mark.parametrize("loaded", [False, True])
def test_overrides_reach_into_and_swap_catalog_entries(loaded):
    source = sim.load("job.yaml") if loaded else "job.yaml"
    changed = sim.load(
        source,
        {
            "cluster.scale_up.z.bandwidth": "1 GB/s",
            "cluster.scale_up.0.latency": "1 ms",
            "jobs.pretrain.model.layers": np.int64(2),
            "jobs[0].parallel.pp": 2,
            "expect.jobs.pretrain.mfu.min": "10%",
        },
    )
    assert [d.bandwidth for d in changed.cluster.scale_up] == [128e9, 128e9, 1e9]
    assert changed.cluster.scale_up[0].latency == 1e-3
    job = changed.jobs[0]
    assert (job.model.layers, job.model.hidden, job.parallel.tp, job.parallel.pp) == (2, 4096, 8, 2)
    assert changed.expect["jobs.pretrain.mfu"].interval("mfu")[0] == 0.1

    swapped = sim.load(source, {"cluster.system": "p5", "jobs.pretrain.model": "llama-2-70b"})
    assert swapped.cluster == load_cluster({"system": "p5", "chips": 128})
    assert swapped.jobs[0].model.layers == 80


def test_an_override_picks_the_longest_name_and_prefers_names_to_indices():
    jobs = [{"name": name, "kind": "fixed", "runtime": "1 s"} for name in ("a", "a.b", "0")]
    changes = {"jobs.a.b.runtime": "2 s", "jobs.0.runtime": "3 s"}
    assert [job.runtime for job in sim.load(paper.ring(jobs=jobs), changes).jobs] == [1, 2, 3]
    assert [job["runtime"] for job in jobs] == ["1 s"] * 3


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("jobs.pretrian.seq_len", 'Did you mean "pretrain"'),
        ("jobs.1.seq_len", "has no item"),
        ("cluster.tiers.pod.nodes", 'cluster.tiers has no item "pod". It is empty'),
        ("cluster.chip_s", 'Did you mean "chips"'),
        ("cluster.chips.x", "has no keys"),
        ("cluster..chips", "joined by dots"),
        ("method", "is not known"),
    ],
)
def test_a_bad_override_is_named(path, said):
    assert re.match(f"override {path}: .*{said}", refusal("job.yaml", {path: 1}))


def test_a_saved_scenario_cannot_change_system_in_silence():
    dump = sim.load("job.yaml").model_dump(mode="json")
    assert "cannot change" in refusal(dump, {"cluster.system": "p5"})
    assert sim.load(dump, {"cluster.chip": "h100"}).cluster.chip.name == "h100"


def test_a_changed_copy_is_validated_and_keeps_its_change():
    scenario = sim.load("job.yaml")
    assert sim.load(scenario.model_copy(update={"seed": 7}), {"bands": 2}).seed == 7
    assert "at least 1" in refusal(scenario.model_copy(update={"bands": 0}))


def test_anchors_and_merge_keys():
    Path("job.yaml").write_text(
        JOB.replace("- name", "- &first\n    name") + "  - {<<: *first, name: 1.10, seq_len: 16}"
    )
    second = sim.load("job.yaml").jobs[1]
    assert (second.name, second.seq_len, second.global_batch) == ("1.10", 16, 64)


def test_a_blank_campaign_is_a_campaign():
    Path("job.yaml").write_text(JOB + "campaign:\n")
    assert sim.load("job.yaml").campaign is not None
    assert sim.load("job.yaml", {"campaign": None}).campaign is None


@pytest.mark.parametrize("day", ["2027-03-14", "14.03.2027", "3/14/2027", date(2027, 3, 14)])
def test_a_start_date_in_any_clear_form(day):
    assert sim.load("job.yaml", {"campaign.start_date": day}).campaign.start_date == date(
        2027, 3, 14
    )


def test_a_folder_with_a_config_is_a_model():
    Path("tiny").mkdir()
    config = {"model_type": "gpt2", "n_layer": 3, "n_embd": 64, "n_head": 4, "n_positions": 16}
    Path("tiny/config.json").write_text(json.dumps(config | {"vocab_size": 100}))
    model = sim.load("job.yaml", {"jobs.0.model": Path("tiny")}).jobs[0].model
    assert (model.name, model.layers, model.ffn) == ("tiny", 3, 256)


@pytest.mark.parametrize("kind", ["system", "chip", "software", "model"])
def test_every_alias_means_its_own_entry(kind):
    for name in catalog.entries(kind):
        for alias in catalog.aliases(kind, name):
            assert load_entry(kind, alias.upper()) == load_entry(kind, name)


def test_shipped_scenarios_fit_the_schema_and_survive_saving():
    validator = jsonschema.Draft202012Validator(scenario_schema())
    validator.check_schema(validator.schema)
    assert not validator.is_valid({"cluster": {"chipz": 1}})
    for name in catalog.entries("scenario"):
        validator.validate(catalog.document("scenario", name))
        scenario = sim.load(name)
        assert scenario.description, name
        assert any(part.expect for part in (scenario, *scenario.cases)), name
        assert sim.load(json.loads(scenario.model_dump_json())) == scenario
