import pandas as pd
import paper
import pytest

import sim
from sim.studies.compare.differences import differences


def differing(source, *changes):
    return differences([sim.load(source, change) for change in changes])


def test_scenarios_results_and_folders_make_a_sweep_s_table_with_the_inputs_that_differ(tmp_path):
    double = sim.run(paper.ring(), {"jobs.sum.size": "2 GB"})
    small = sim.run(paper.ring(), {"cluster.chips": 4}).save(tmp_path / "small")
    table = sim.compare({"plain": paper.ring(), "double": double, "small": small})
    assert table["case"].tolist() == ["plain", "double", "small"]
    assert table["time_s"].tolist() == pytest.approx([0.0175, 0.035, 0.015])
    assert table["cluster.chips"].tolist() == [8, 8, 4]
    assert table["jobs.sum.size"].tolist() == ["1 GB", "2 GB", "1 GB"]
    assert table["summary.wall_s"][1] == double.summary["wall_s"]
    swept = sim.sweep(paper.ring(cases=[{"name": "plain"}]))
    assert list(table.drop(columns=["cluster.chips", "jobs.sum.size"])) == list(swept)
    assert sim.compare([double, double])["case"].tolist() == ["scenario (1)", "scenario (2)"]


def test_what_follows_from_a_catalog_name_is_left_to_the_name():
    found = differing(
        "llama-8b",
        {"cluster.system": "trn2"},
        {"cluster.system": "p5", "cluster.nic.count": 4, "jobs.0.model": "llama-2-7b"},
    )
    assert found.pop("cluster.system") == ["trn2", "p5"]
    assert found.pop("cluster.nic.count") == [16, 4]
    assert found.pop("jobs.pretrain.model") == ["llama-3.1-8b", "llama-2-7b"]
    assert set(found) <= {"cluster.chips", "cluster.price_per_node_hour", "cluster.power_per_node"}
    assert differing("llama-8b", {}, {"cluster.software": "ideal"}) == {
        "cluster.software": ["neuron", "ideal"]
    }
    assert differing("llama-8b", {}, {"jobs.0.model.layers": 8, "name": "other"}) == {
        "jobs.pretrain.model.layers": [32, 8]
    }


def test_rounding_hides_no_difference_and_jobs_of_other_names_go_by_their_place():
    found = differing(paper.fixed(), {}, {"jobs.0.runtime": "36001 s", "jobs.0.name": "b"})
    assert found == {"jobs.0.name": ["a", "b"], "jobs.0.runtime": ["36000.0 s", "36001.0 s"]}


def test_the_command_never_ranks_a_missing_price_or_a_job_that_fell_short(cli, tmp_path):
    def case(name, **changes):
        scenario = sim.load(paper.fixed(), changes).model_dump(mode="json")
        return paper.write(tmp_path / f"{name}.yaml", scenario | {"name": name})

    cases = [
        case("dear", **{"cluster.price_per_node_hour": 30, "jobs.a.runtime": "5 h"}),
        case("cheap"),
        case("unpriced", **{"cluster.price_per_node_hour": None}),
        case("free", **{"cluster.ownership": {"life": "5 yr"}}),
        case("cut", **{"campaign.duration": "1 h"}),
    ]
    ended = cli("compare", *cases, "--workers", 1, "--out", tmp_path / "out")
    said = " ".join(ended.out.split())
    assert ended.status == 0
    assert "cluster.price_per_node_hour 30 10 - 10 10" in said
    assert "cost $150 $100 no price no price -" in said
    assert "Soonest: dear (ends after 5 h)." in said
    assert "Cheapest: cheap (cost $100). Not ranked, for want of a price: unpriced; free." in said
    assert "fell short: cut." in said
    assert len(pd.read_csv(tmp_path / "out" / "sweep.csv")) == 5
    assert cli("compare", cases[0]).status == 2
    assert (
        cli("compare", *cases[:2], "--workers", 1, "--set", "expect.summary.chips.max=1").status
        == 1
    )


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ({}, "by name"),
        ("llama-8b", "by name"),
        (paper.ring(), "by name"),
        ({"a": "nowhere.yaml"}, 'case "a": .*no file'),
        ({"a": 3}, 'case "a": a scenario is'),
    ],
)
def test_bad_cases(cases, said):
    with pytest.raises(sim.ScenarioError, match=said):
        sim.compare(cases)


def test_a_result_takes_no_override_and_a_refused_run_is_a_row():
    with pytest.raises(sim.ScenarioError, match="is a result"):
        sim.compare({"a": sim.run(paper.ring())}, {"seed": 1})
    cases = {"fits": paper.training(), "odd": sim.load(paper.training(), {"jobs.0.parallel.tp": 3})}
    assert (sim.compare(cases, workers=1)["error"] != "").tolist() == [False, True]
