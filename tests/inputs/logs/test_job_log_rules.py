"""Each job log format's own rules, headers that the user maps, and odd rows."""

from pathlib import Path

import pytest
from campaign.toys import cluster, play

import sim

DATA = Path(__file__).parent / "data"
PODS = {"submit": "creation_time", "start": "scheduled_time", "end": "deletion_time"}
PODS |= {"chips": "num_gpu"}
SACCT = "JobID|Submit|Elapsed|NNodes\n"
AT_8 = "2027-03-01T08:00:00"


def load(path, **keys):
    return sim.load({"cluster": cluster(4), "campaign": {"job_log": {"path": path} | keys}})


@pytest.fixture
def read(tmp_path):
    def read(text, name="jobs.txt", **keys):
        (tmp_path / name).write_text(text, "utf-8")
        return load(tmp_path / name, **keys).campaign.job_log.rows

    return read


def case(name, **keys):
    return load(DATA / name, **keys).campaign.job_log.rows


def jobs(rows):
    return list(zip(rows.name, rows.runtime_s, rows.size, strict=True))


def skipped(rows):
    return sorted(line for lines in rows.skipped.values() for line in lines)


def swf(*lines):
    line = "{} {} 0 {} {} -1 -1 -1 -1 -1 {} 3 -1 -1 -1 -1 -1 -1\n"
    return "".join(line.format(*fields) for fields in lines)


def test_heterogeneous_steps_are_not_jobs():
    rows = case("sacct-het-steps.txt")
    assert (jobs(rows), rows.steps) == ([("60", 3600, 4)], 3)


def test_the_components_of_a_heterogeneous_job_start_together():
    result = play(cluster(4), [], job_log=str(DATA / "sacct-het-job.txt"))
    found = result.jobs[["name", "chips", "start_s"]].to_numpy().tolist()
    assert found == [["49", 1, 0], ["50", 4, 3600]]


def test_each_run_of_a_requeued_heterogeneous_job_is_one_job(read):
    ids = [("5+0", 10, 3), ("5+0.0", 9, 3), ("5+0", 20, 3), ("5+1", 10, 1), ("5+1", 21, 1)]
    rows = read(SACCT + "".join(f"{id}|{AT_8}|00:00:{s}|{n}\n" for id, s, n in ids))
    assert jobs(rows) == [("5", 10, 4), ("5", 21, 4)]


def test_a_heterogeneous_job_is_never_run_in_part(read):
    rows = read(f"{SACCT}4|{AT_8}|10:00|1\n5+0|{AT_8}|10:00|x\n5+1|{AT_8}|10:00|1\n")
    assert (rows.name, skipped(rows)) == (("4",), [3, 4])


def test_array_tasks_are_jobs_but_their_steps_and_pending_tasks_are_not(read):
    ids = [("9_1", "10:00"), ("9_1.batch", "10:00"), ("9_2", "20:00"), ("9_[3-9%2]", "00:00:00")]
    rows = read(SACCT + "".join(f"{id}|{AT_8}|{time}|1\n" for id, time in ids))
    assert (jobs(rows), skipped(rows)) == ([("9_1", 600, 1), ("9_2", 1200, 1)], [5])


def test_sacct_never_quotes():
    assert case("sacct-quote.txt").name == ("92", "93", "94", "95")


def test_a_bar_in_a_value_costs_only_its_row():
    rows = case("sacct-bar.txt")
    ((cause, lines),) = rows.skipped.items()
    assert (rows.name, lines) == (("1", "3"), (3,))
    assert 'a value has "|" in it' in cause


def test_a_shift_is_seen_even_if_the_last_cell_is_empty(read):
    text = "JobID|Submit|Elapsed|JobName|NNodes|Comment\n1|0|10:00|a|2|\n2|0|10:00|b|64|2|\n"
    assert (read(text).size, skipped(read(text))) == ((2,), [3])
    assert read(f"{SACCT}1|0|10:00|2|\n2|0|10:00|3|\n").size == (2, 3)


def test_resources_that_are_tracked_by_type_are_summed(read):
    text = "JobID|Submit|Elapsed|AllocTRES\n1|0|10:00|gres/gpu:a=2,gres/gpu:b=4,gres/gpumem=9G\n"
    text += "2|0|1-00:00:01|gres/gpu:a=8,gres/gpu=8\n"
    assert jobs(read(text, size_from="gpus")) == [("1", 600, 6), ("2", 86401, 8)]


def test_partial_runs_give_way_to_their_summary_line():
    assert jobs(case("partial-runs.swf")) == [("1", 7200, 16)]


def test_partial_runs_without_a_summary_line_are_summed(read):
    rows = read(swf((1, 5, 10, 4, 2), (2, 7, 99, 1, 1), (1, -1, 20, 4, 2), (1, -1, 30, 4, 4)))
    assert (jobs(rows), rows.submit_s) == ([("1", 60, 4), ("2", 99, 1)], (0, 2))


def test_columns_name_a_files_own_headers():
    rows = case("pods.csv", columns=PODS)
    assert (jobs(rows), rows.submit_s) == ([("pod-a", 600, 1), ("pod-b", 3600, 8)], (0, 100))


def test_mapped_headers_win_over_aliases_and_keep_their_units(read):
    text = "who,size,n,time,begin_min,stop_min,duration\nann,99,2,7,1,3,5\n"
    rows = read(
        text, columns={"chips": "N", "start": "begin_min", "end": "stop_min", "user": "who"}
    )
    assert (rows.size, rows.runtime_s, rows.user) == ((2,), (120,), ("ann",))
    text = "start,time,chips\n0,7,1\n50,8,1\n"
    rows = read(text, columns={"runtime": "time"})
    assert (rows.submit_s, rows.runtime_s) == ((0, 50), (7, 8))


def test_a_change_of_columns_reads_the_log_again():
    scenario = load(DATA / "pods.csv", columns=PODS)
    change = {"campaign.job_log.columns.start": "creation_time"}
    for source in (scenario, scenario.model_dump(mode="json")):
        assert sim.load(source, change).campaign.job_log.rows.runtime_s == (600, 3900)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("pods.csv", {}, "under `columns`"),
        ("pods.csv", {"columns": PODS | {"chips": "num_gpus"}}, 'Did you mean "num_gpu"'),
        ("pods.csv", {"columns": {"creation_time": "submit"}}, "Our name goes on the left"),
        ("pods.csv", {"columns": ["submit"]}, "is a mapping"),
        ("pods.csv", {"columns": PODS, "size_from": "num_gpu"}, "both give the size"),
        ("partial-runs.swf", {"columns": PODS}, "has no headers"),
    ],
)
def test_wrong_columns_are_explained(name, keys, message):
    with pytest.raises(sim.ScenarioError, match=message):
        case(name, **keys)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("17,5,1", "a date, as the other times are"),
        ("08:00:00,5,1", "a date, as the other times are"),
        ("2027-03-01,1:30,1", "HH:MM:SS"),
        ('"2027-03-01,5,1', "never closed"),
        ("2027-03-01,5,1,x", "more cells"),
        ("2027-03-01 08:00 CST,5,1", "must be a date"),
    ],
)
def test_one_odd_row_is_named_and_the_others_are_read(read, row, cause):
    rows = read(f"submit,runtime,chips\n2027-03-01,5,1\n{row}\n2027-03-02,6,1\n")
    assert (rows.submit_s, skipped(rows)) == ((0, 86400), [3])
    assert cause in next(iter(rows.skipped))


def test_lines_are_counted_across_quoted_line_breaks_and_chunks(read, monkeypatch):
    monkeypatch.setattr("sim.inputs.files.delimited._CHUNK_ROWS", 2)
    rows = read('Title\nname,submit,runtime,chips\n"a\nb",0,1,1\n\n\n\nc,0,x,1\nd,0,1\ne,0,1,1')
    assert (rows.name, skipped(rows)) == (("a\nb", "e"), [8, 9])


def test_times_in_other_units_are_exact(read):
    rows = read("submit_ms,runtime_h,chips\n0,1.1,1\n300,0.07,1\n")
    assert (rows.submit_s, rows.runtime_s) == ((0, 0.3), (3960, 252))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"jobs": [{"job_id": 7}]}', "jobs in JSON.*sacct -P"),
        ('{"a": 1}', "is JSON.*as CSV"),
        ("JobId=7 JobName=a\n   UserId=ann(1) GroupId=x(1)\n", "scontrol show job"),
        (f"7|ann|{AT_8}|01:00:00|1\n", "--noheader"),
        ("JobID   JobName  AllocCPUS\n------- -------- ---------\n7  a  1\n", "fixed width"),
        ("JOBID PARTITION NAME USER ST TIME NODES\n7 a b c R 0:10 1\n", "squeue"),
        (f"JobName|Submit|Elapsed|NNodes\na|{AT_8}|10:00|1\nbatch|{AT_8}|10:00|1\n", "Add JobID"),
    ],
)
def test_a_form_that_is_not_read_is_named(read, text, message):
    with pytest.raises(sim.ScenarioError, match=message):
        read(text)
