import json

import paper
import pytest

import sim
from sim.views import formats


@pytest.mark.parametrize(
    ("column", "value", "text"),
    [
        ("time_s", 0.0175, "17.5 ms"),
        ("time_s", 0.99999, "1 s"),
        ("time_s", 0.0, "0 s"),
        ("time_s", 90.0, "90 s"),
        ("time_s", 108000.0, "30 h"),
        ("time_s", 7776000.0, "90 d"),
        ("time_s", float("nan"), "-"),
        ("memory_bytes", 96.0 * 2**30, "96 GiB"),
        ("bus_bandwidth_bytes_per_s", 25e9, "25 GB/s"),
        ("tokens_per_s", 1234567.8, "1,234,568"),
        ("parameters", 405.85e9, "406 billion"),
        ("mfu", 0.4123, "41.2%"),
        ("cost_usd", 35.76, "$35.76"),
        ("cost_usd", 2.41e9, "$2.41 billion"),
        ("energy_j", 3.6e9, "1 MWh"),
        ("peak_power_w", 431e6, "431 MW"),
    ],
)
def test_a_value_is_shown_in_its_columns_unit(column, value, text):
    assert formats.cell(column, value) == text


def test_many_jobs_are_summarised_from_the_cluster_and_its_users():
    jobs = [{"name": x, "kind": "fixed", "runtime": "1 h", "user": "ada"} for x in "abc"]
    jobs.append(
        {"name": "chat", "kind": "service", "demand": [{"at": 0, "chips": 1}], "start": "3 h"}
    )
    cluster = {"system": "trn2", "chips": 16}
    text = str(sim.run({"cluster": cluster, "jobs": jobs, "campaign": {"duration": "4 h"}}))
    assert text.index("Cluster") < text.index("Users") < text.index("4 jobs")
    assert ["ada", "3", "75.0%", "114", "min"] in [line.split()[:5] for line in text.splitlines()]


def test_a_training_step_is_summarised():
    changes = {"jobs.0.parallel": {"tp": 2, "pp": 2}, "cluster.software": "ideal"}
    text = str(sim.run(paper.training(), changes))
    for words in (
        "step time",
        "MFU",
        "utilisation",
        "is exposed",
        "bubble",
        "busiest link",
        "tp 2",
    ):
        assert words in text
    assert "Keep in mind" not in text
    assert "nan" not in text


def test_it_says_what_it_rests_on():
    cluster = {
        "caveat": "Nobody has built this.",
        "sources": {"scale_up": {"basis": "assumed", "source": "A guess."}},
    }
    changes = {"cluster": cluster, "method": "banded", "bands": 2, "variation": "2%"}
    text = " ".join(str(sim.run(paper.training(), changes | {"jobs.0.spares": 8})).split())
    for words in (
        "estimate",
        "Nobody has built this.",
        "1 assumed figure (scale_up)",
        "sets spares",
    ):
        assert words in text


def test_many_jobs_are_counted_not_listed():
    jobs = [{"name": f"j{i}", "kind": "fixed", "runtime": f"{i + 1} h"} for i in range(40)]
    text = str(sim.run(paper.ring(jobs=jobs, campaign={})))
    assert "40 jobs: 40 finished" in text
    assert "j39" in text
    assert "j20" not in text


def test_names_stay_text_in_a_notebook():
    name = "<img src=x onerror=alert(1)>"
    html = sim.run(paper.ring(name=name), {"jobs.0.name": name})._repr_html_()
    assert "<img" not in html
    assert html.count("&lt;img") == 2
    assert "17.5 ms" in html


def estimated():
    cluster = {
        "software": "ideal",
        "caveat": "Nobody has built this.",
        "sources": {"scale_up": {"basis": "assumed", "source": "A guess."}},
    }
    changes = {"cluster": cluster, "method": "banded", "bands": 2, "variation": "2%"}
    return sim.run(paper.training(), changes)


def kept_in_mind(result):
    lines = str(result).partition("Keep in mind")[2].split("\n  - ")[1:]
    return [" ".join(line.split()) for line in lines]


def test_the_notes_and_the_json_hold_all_that_is_to_be_kept_in_mind(cli, tmp_path):
    result = estimated()
    assert result.notes == kept_in_mind(result)
    assert {"Nobody has built this.", *result.approximations["detail"]} < set(result.notes)
    assert json.loads(cli("run", result.save(tmp_path), "--json").out)["notes"] == result.notes


def test_a_result_from_before_the_approximations_table_keeps_its_caveats(tmp_path):
    path = estimated().save(tmp_path) / "result.json"
    manifest = json.loads(path.read_text())
    manifest["tables"].remove("approximations")
    path.write_text(json.dumps(manifest | {"notes": ["Saved."]}))
    old = sim.load_result(tmp_path)
    assert kept_in_mind(old) == [
        "Saved.",
        "This result is an estimate: like chips were banded.",
        "Nobody has built this.",
        "It rests on 1 assumed figure (scale_up); `ultrasim explain` gives the reasons.",
    ]
    assert sim.load_result(old.save(tmp_path)).notes == old.notes


def test_explain_and_the_report_list_the_approximations_if_there_are_any(tmp_path):
    for result, listed in ((estimated(), True), (sim.run(paper.ring()), False)):
        page = result.save_report(tmp_path / "report.html").read_text("utf-8")
        assert ("<td>banding</td>" in page) == ("Approximations" in page) == listed
        assert ("Approximations\n  - banding" in sim.explain(result)) == listed
