"""Job logs and fault logs, with the quirks of real ones."""

import json
import random

import pytest
from campaign.toys import checkpoint, cluster, fixed, ledger, play, recovery, row, times

import sim

approx = pytest.approx
REST = "-1 -1 -1 -1 -1 -1"
SWF = f"""; Version: 2.2
;  MaxProcs: 8
  1  500  0  100  4  -1 -1  4  120 -1  1  7 {REST}
  2  510  0   -1  4  -1 -1  4  120 -1  5  7 {REST}
  3  520  9   50 -1  -1 -1  8   -1 -1  0 -1 {REST}
  4  530  0  ten  4  -1 -1  4  120 -1  1  7 {REST}
  5  540  0   30  2  12.5 -1 3  60 -1  1  8 {REST}
  6  550  0  100  1
"""
SACCT = """JobID|JobName|User|Submit|Start|End|Elapsed|NNodes|NCPUS|State|Timelimit|AllocTRES
7|t|ann|2027-03-01T08:00:00|2027-03-01T08:00:05|2027-03-01T09:00:05|01:00:00|2|384|COMPLETED|02:00:00|cpu=384,gres/neuron=3,node=2
7.batch|batch||2027-03-01T08:00:05|2027-03-01T08:00:05|2027-03-01T09:00:05|01:00:00|1|192|COMPLETED||
7.0|python||2027-03-01T08:00:06|2027-03-01T08:00:06|2027-03-01T09:00:05|59:59|2|384|COMPLETED||
8|e|bo|2027-03-01T08:10:00|None|2027-03-01T08:11:00|00:00:00|1|1|CANCELLED by 5|UNLIMITED|
9_1|b|bo|2027-03-01T08:20:00|2027-03-01T08:20:00|2027-03-02T10:20:00|1-02:00:00|1|8|NODE_FAIL|UNLIMITED|gres/neuron=1
9_1|b|bo|2027-03-02T10:20:00|2027-03-02T10:25:00|Unknown|30:00|1|8|RUNNING|Partition_Limit|gres/neuron=1
"""
CSV = "name,submit,runtime,chips,user,priority\na,100,90.5,2,ann,1\nb,160,2 min,1,bo,0\n"
FAULTS = "node,start,end,factor,cause\n1,10,30.5,0,gpu\n1,20,50,0,nic\n0,60,70,0.5,fan\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding, newline="")
        return str(tmp_path / name)

    return write


def logged(path, chips=8, **keys):
    return play(cluster(chips, node=4), [], job_log={"path": path} | keys)


def columns(result, *names):
    return result.jobs[list(names)].to_numpy().tolist()


def test_swf(write):
    result = logged(write("jobs.swf", SWF))
    assert columns(result, "name", "submit_s", "chips", "user", "end_s") == [
        ["1", 0, 4, "7", 100],
        ["3", 20, 8, None, 150],
        ["5", 40, 2, "8", 180],
    ]
    assert result.scenario.campaign.job_log.rows.limit_s == (120, None, 60)
    assert result.summary["skipped_rows"] == 3
    assert "(line 4): never ran" in result.notes[0]
    assert '(lines 6, 8): not readable, as on line 6: field 4, "ten"' in result.notes[1]


def test_swf_sizes_can_be_the_requested_ones_and_scaled(write):
    result = logged(write("jobs.txt", SWF), 16, size_from="requested", chips_per_unit=2)
    assert result.jobs["chips"].tolist() == [8, 16, 6]


def test_sacct_has_steps_requeues_and_unknown_times(write):
    result = logged(write("sacct.txt", SACCT), 16)
    assert columns(result, "name", "submit_s", "chips", "end_s") == [
        ["7", 0, 8, 3600],
        ["9_1", 1200, 4, 1200 + 93600],
        ["9_1#2", 94800, 4, 94800 + 1800],
    ]
    assert result.summary["skipped_rows"] == 1
    assert "steps of its jobs: 2" in result.notes[0]


@pytest.mark.parametrize(
    ("keys", "chips"),
    [
        ({"size_from": "NCPUS", "chips_per_unit": 0.125}, [48, 1, 1]),
        ({"size_from": "cpus", "chips_per_unit": 0.125}, [48, 1, 1]),
        ({"size_from": "gres/neuron"}, [3, 1, 1]),
        ({"size_from": "NNodes"}, [8, 4, 4]),
        ({"chips_per_unit": 2}, [4, 2, 2]),
    ],
)
def test_sacct_sizes(write, keys, chips):
    assert logged(write("sacct.txt", SACCT), **keys).jobs["chips"].tolist() == chips


def test_sacct_gpus_come_from_the_resources(write):
    path = write("sacct.txt", SACCT.replace("gres/neuron", "gres/gpu"))
    assert logged(path, size_from="GPUs").jobs["chips"].tolist() == [3, 1, 1]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CSV, "utf-8-sig"),
        (CSV.replace("\n", "\r\n"), "utf-16"),
        (CSV.replace(",", ";").replace(".", ","), "utf-8"),
        ("Jobs of March\n\n" + CSV.upper().split("\n")[0] + CSV[CSV.index("\n") :], "utf-8"),
        (CSV + "Total,260,210.5,3,,\n", "utf-8"),
        (
            "Job\tSubmit Time\tDuration\tSize\tOwner\n"
            "a\t13/03/2027 23:59:30\t0:01:30.5\t2\tann\nb\t14/03/2027 00:00:30\t120\t1\tbo\n",
            "utf-8",
        ),
    ],
)
def test_csv_as_people_save_it(write, text, encoding):
    found = columns(logged(write("jobs.csv", text, encoding)), "name", "chips", "user", "end_s")
    assert found == [["a", 2, "ann", 90.5], ["b", 1, "bo", 180]]


def test_a_logs_jobs_take_its_checkpoints_and_recovery(write):
    log = {"path": write("jobs.csv", CSV)} | checkpoint(50, 1) | recovery(restart=7)
    result = play(cluster(8), [], [{"chip": 0, "start": "55 s"}], job_log=log)
    assert row(result)["end_s"] == 55 + 7 + 40.5


def test_a_loaded_scenario_needs_its_log_no_more(write, tmp_path):
    scenario = logged(write("jobs.csv", CSV)).scenario
    (tmp_path / "jobs.csv").unlink()
    again = sim.run(scenario.model_dump(mode="json") | {"seed": 1})
    assert again.jobs["end_s"].tolist() == [90.5, 180]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JobID|Submit|Elapsed|NCPUS\n1|0|00:10:00|4\n", "size_from"),
        ("name,runtime,chips\na,1,1\n", "`submit`"),
        ("submit,runtime,chips\n0,0,1\n", "no job that ran. Line 2: never ran"),
        ("submit,runtime,chips\n0,1:30,1\n", ":2: .* hours and minutes"),
        ("submit,runtime,chips\n2027-03-01,5,1\n17,5,1\n", ":3: .* others are dates"),
        ("submit,runtime,chips\n46460.375,5,1\n", "spreadsheet's date"),
        ("submit,runtime,chips\n01/02/2027,5,1\n", "day or the month first"),
        ("JobID Submit Elapsed NNodes\n1 0 00:10:00 4\n", "-P"),
    ],
)
def test_job_logs_that_are_refused(write, text, message):
    with pytest.raises(sim.ScenarioError, match=message):
        logged(write("jobs.txt", text))


def replayed(path, nodes=2, **keys):
    jobs = [fixed("a", 1, 1, start=0)]
    return play(cluster(nodes), jobs, failures={"log": path} | keys, duration="10 d")


def event(node, days, kind, fault="GPU"):
    fault_type = {"Level": "Hardware Failure", "Class": fault, "Desc": ""}
    return {"node_id": node, "event_time": days, "event_type": kind, "fault_type": fault_type}


def test_infinitehbd_with_overlapping_unfinished_and_broken_faults(write):
    events = [
        event("x", 1, "fault_start"),
        event("x", 2, "fault_start", "NIC"),
        event("x", 3, "fault_end", "NIC"),
        event("x", 4.5, "fault_end"),
        event("y", 5, "fault_end"),
        event("y", "soon", "fault_start"),
        event("y", 8, "fault_start"),
    ]
    result = replayed(write("log.json", "[\n" + ",\n".join(map(json.dumps, events)) + "\n]"))
    assert ledger(result)["down"] == (3.5 + 2) * 86400
    assert result.events.query("kind == 'repair'")["cause"].tolist() == ["NIC", "GPU"]
    assert result.summary["skipped_rows"] == 2
    for words in (
        "for ever: 1",
        '(line 7): not readable, as on line 7: event_time is "soon"',
        "(line 6)",
    ):
        assert any(words in note for note in result.notes)


@pytest.mark.parametrize(
    "text",
    [
        FAULTS,
        FAULTS.replace(",", ";").replace(".", ","),
        "Node,Start (min),Duration,Factor\n1,10 s,20.5,\n1,20 s,0:00:30,\n0,1,10,50%\n",
        "time_s,component,duration_s,factor\n10,node 1,20,\n20,Chip 1,30,\n60,chip 0,10,0.5\n",
        "time_s,component,id,repair_s,factor\n10,node,1,20,\n20,chip,1,30,\n60,chip,0,10,0.5\n",
    ],
)
def test_a_csv_of_faults_stops_and_slows_jobs(write, text):
    result = play(cluster(2), [fixed("a", 2, 100)], failures={"log": write("faults.csv", text)})
    assert row(result)["end_s"] == approx(50 + 100 + 5)


def test_a_log_with_dates_starts_at_its_first_fault(write):
    text = (
        "host,start,end\nb,2027-03-02 00:00,2027-03-02 01:00\na,2027-03-01 12:00,2027-03-01 13:00\n"
    )
    assert times(replayed(write("faults.csv", text)), "failure") == [0, 43200]


def test_a_log_can_say_what_its_faults_take_out(write):
    failures = {"log": write("faults.csv", "chip,start,end\n1,0,10\n"), "takes_out": "domain"}
    result = play(cluster(8, domain=4), [fixed("a", 1, 20)], failures=failures)
    assert ledger(result)["down"] == 40


@pytest.mark.parametrize(("nodes", "faults"), [(100, 100), (1000, 1000), (25, 25)])
def test_a_log_is_scaled_to_the_cluster(write, nodes, faults):
    path = write(
        "faults.csv", "node,start,duration\n" + "".join(f"n{i},{i},1\n" for i in range(100))
    )
    scaled = play(
        cluster(nodes), [fixed("a", 1, 1)], failures={"log": path, "nodes": 100}, duration="1 h"
    )
    assert scaled.summary["failures"] == faults


def test_a_log_that_names_more_nodes_than_there_are_is_sampled(write):
    path = write("f.csv", "node,start,duration\n" + "".join(f"n{i},{i},1\n" for i in range(100)))
    result = replayed(path, 25)
    assert result.summary["failures"] == 25
    assert any("25 of the log's 100 nodes" in note for note in result.notes)
    assert any("overstates" in note for note in result.notes)


def test_the_automatic_interval_follows_a_logs_rate(write):
    path = write(
        "faults.csv", "node,start,duration\n" + "".join(f"0,{i}e4,1\n" for i in range(1, 9))
    )
    result = play(
        cluster(1), [fixed("a", 1, 1, checkpoint={"save": "2 s"})], failures={"log": path}
    )
    assert row(result)["checkpoint_interval_s"] == approx((2 * 2 * 1e4) ** 0.5, rel=0.01)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.csv", "node,start,end\n0,1,2\n5,1,2\n", 'f.csv:3: there is no room for node "5"'),
        ("f.csv", "node,start,until\n0,1,2\n", "neither `end` nor `duration`"),
        ("f.csv", "node,end\n0,1\n", "needs `node`"),
        ("f.csv", "node,start,end\n0,5,2\n", "ends before it starts"),
        ("f.json", '{"events": 3}', "a list of events"),
        ("f.json", '[{"node_id": "a", ', "f.json:"),
    ],
)
def test_fault_logs_that_are_refused(write, name, text, message):
    with pytest.raises(sim.ScenarioError, match=message):
        replayed(write(name, text))


JSON = json.dumps([event("x", 1, "fault_start"), event("x", 2, "fault_end")])
NOISE = [*',;|"\n -.:0e9/[]{}K²', "1e999", "nan", "-1", "9" * 30, "Unknown", "1e-320", "null"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("j.swf", SWF), ("j.txt", SACCT), ("j.csv", CSV), ("f.csv", FAULTS), ("f.json", JSON)],
    ids=lambda value: value[:6],
)
def test_any_damage_gives_a_result_or_a_refusal(write, name, text):
    rng, outcomes = random.Random(0), set()
    for _ in range(40):
        damaged = text
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(damaged))
            damaged = damaged[:at] + rng.choice(NOISE) + damaged[at + rng.randrange(4) :]
        try:
            (logged if name[0] == "j" else replayed)(write(name, damaged))
            outcomes.add("result")
        except sim.ScenarioError as error:
            outcomes.add("refusal" if name in str(error) else str(error))
    assert outcomes <= {"result", "refusal"}
