"""Dates as starts, and the clock of dated logs."""

import datetime

import pytest
from campaign.toys import cluster, fixed, play, row, times

import sim

HOUR, DAY = 3600, 86400


@pytest.mark.parametrize(
    "start", ["2027-03-03", "3 March 2027", datetime.date(2027, 3, 3), "2027-03-03T02:00+02:00"]
)
def test_a_start_may_be_a_date(start):
    job, faults = fixed("a", 1, DAY) | {"start": start}, [{"chip": 0, "start": "2027-03-03 06:00"}]
    result = play(cluster(2), [job], faults, start_date="2027-03-01")
    assert row(result)["submit_s"] == 2 * DAY
    assert times(result, "fault") == [2 * DAY + 6 * HOUR]


@pytest.mark.parametrize(
    ("campaign", "words"),
    [({}, "no `start_date`"), ({"start_date": "2027-04-01"}, "before the campaign's")],
)
def test_a_date_needs_an_earlier_start_date(campaign, words):
    with pytest.raises(sim.ScenarioError, match=f"jobs.a.start: .*{words}"):
        play(cluster(1), [fixed("a", 1, 1) | {"start": "2027-03-03"}], **campaign)


@pytest.mark.parametrize(
    ("fault", "start_date", "submit_s", "fault_s"),
    [
        ("2027-03-20 05:00", None, 0, 18 * DAY + 21 * HOUR),
        ("2027-03-20 05:00", "2027-03-01", 8 * HOUR, 19 * DAY + 5 * HOUR),
        ("2027-03-01 06:00", None, 2 * HOUR, 0),
        ("2024-03-20 05:00", "2027-03-01", 0, 0),
    ],
)
def test_logs_whose_dates_overlap_share_a_clock(tmp_path, fault, start_date, submit_s, fault_s):
    jobs, faults = tmp_path / "jobs.csv", tmp_path / "faults.csv"
    jobs.write_text("submit,runtime,chips\n2027-03-01 08:00,10 h,1\n2027-03-20 00:00,10 h,1\n")
    faults.write_text(f"node,start,duration\n0,{fault},4 h\n")
    logs = {"job_log": str(jobs), "failures": {"log": str(faults)}}
    result = play(cluster(1), [], start_date=start_date, **logs)
    assert (row(result)["submit_s"], times(result, "failure")) == (submit_s, [fault_s])
    assert any("do not overlap" in note for note in result.notes) == fault.startswith("2024")
    saved = sim.load_result(result.save(tmp_path / "out"))
    assert times(sim.run(saved.scenario), "failure") == [fault_s]


def test_an_swf_log_is_dated_by_its_header(tmp_path):
    jobs, faults = tmp_path / "jobs.swf", tmp_path / "faults.csv"
    jobs.write_text("; UnixStartTime: 1000000000\n1 100 0 600 1" + " -1" * 13 + "\n")
    faults.write_text("node,start,duration\n0,2001-09-09 01:50:00,1\n")  # 200 s after that
    result = play(cluster(1), [], job_log=str(jobs), failures={"log": str(faults)})
    assert times(result, "interruption") == [100]
