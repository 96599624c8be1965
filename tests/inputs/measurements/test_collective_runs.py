"""Reading what nccl-tests and nccom-test print, and tables of the same."""

import json
from pathlib import Path

import pytest

from sim.inputs.measurements.collective_runs import is_collective_file, read_collective_runs
from sim.spec.errors import ScenarioError

DATA = Path(__file__).parent / "data"
RANKS = "".join(
    f"#  Rank {r:2} Group  0 Pid  7{r} on box{r // 8} device {r % 8} [0x10] GPU\n"
    for r in range(16)
)
HEADER = "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n"
ROWS = (
    "  0  0  float  sum  -1  9.1  0.00  0.00  0  9.0  0.00  0.00  N/A\n"
    "  1024  256  float  sum  -1  50.5  0.02  0.04  0  49.0  0.02  0.04  N/A\n"
    "  1000000000  250000000  float  sum  -1  10000  100.00  187.50  0  9999  100.01  187.52  N/A\n"
)
NCCL = (
    f"# Collective test starting: all_reduce_perf\n{RANKS}{HEADER}{ROWS}# Avg bus bandwidth : 6\n"
)
NCCOM = (
    "size(B)  count(elems)  type  time:p50(us)  time:avg(us)  algbw(GB/s)  busbw(GB/s)  algorithm\n"
    "   1024  512  bf16  50  50.5  0.02  0.04  Mesh\n"
    "   4096 Failure running neuron-bench\n"
    "1000000000  500000000  bf16  9990  10000  93.13  174.62  kangaring\n"
    "Avg bus bandwidth:\t87.3GB/s\n"
)
TIMINGS = [(1024, pytest.approx(50.5e-6)), (1e9, pytest.approx(0.01))]


@pytest.fixture
def read(tmp_path):
    def read(text, system="p5", encoding="utf-8", **flags):
        path = tmp_path / "run.txt"
        path.write_bytes(text.encode(encoding))
        assert is_collective_file(path)
        runs, read.notes = read_collective_runs(path, system=system, **flags)
        return runs

    return read


def prefixed(prefix):
    return "".join(prefix + line for line in NCCL.splitlines(keepends=True))


@pytest.mark.parametrize(
    "text",
    [
        NCCL,
        NCCL.replace("\n", "\r\n"),
        prefixed("[1,0]<stdout>:"),
        prefixed(" 0: "),
        prefixed("2027-03-01T10:00:00.123Z "),
        prefixed("[1,0]<stdout>:").replace("-1 ", "-1[1,0]<stdout>: "),
        NCCL.replace("-1  50.5", "-1box0:70:70 [0] NCCL INFO LaunchCommand mode 2 3 x\n  50.5"),
        NCCL.replace(HEADER, f"{HEADER}box0:70:81 [0] NCCL INFO Channel 00 : 1 2 via P2P\n"),
        NCCL.replace("root ", "")
        .replace("-1 ", "")
        .replace("#wrong", "error")
        .replace("N/A", "2e-07"),
        NCCL.replace("  sum", ""),
        RANKS + HEADER + ROWS,
        prefixed("[prterun-box0-7@1,0]<stdout>: ").replace(
            "ox1 device 3", "[a@1,0]<stdout>: ox1 d"
        ),
        prefixed("[1,mpirank:0,algo-1]<stdout>:").replace("50.5", "5[1,0]<stdout>:0.5"),
        prefixed("1800000000 0 "),
        NCCL.replace("#wrong\n", "#wrongWarning: no such device\n"),
        "Linking gather.o > build/gather_perf\n" + RANKS + HEADER + ROWS,
        "all_gather_perf  gather_perf  scatter_perf\n" + RANKS + HEADER + ROWS,
        "$ ./all_reduce_perf -b 8\nSaving to /runs/all_gather_perf/1\n" + RANKS + HEADER + ROWS,
        NCCL.replace(HEADER, f"next: ./alltoall_perf\n{HEADER}"),
        NCCL.replace("  1000000000", "queued: gather_perf\n  1000000000"),
        "# nThread 1\n#  Rank 31 Group 0 Pid 1 on other device 0\nSegmentation fault\n" + NCCL,
        f"{RANKS}{HEADER.replace('# ', '')}{ROWS}  Collective test concluded: all_reduce_perf\n",
    ],
)
def test_layouts_of_nccl_tests(read, text):
    runs = read(text)
    assert [(run.size_bytes, run.time_s) for run in runs] == TIMINGS
    assert {(x.op, x.ranks, x.nodes, x.ranks_per_chip) for x in runs} == {("all_reduce", 16, 2, 1)}


def test_one_file_may_hold_several_runs(read):
    second = NCCL.replace("all_reduce", "alltoall").replace("187.50", "93.75")
    runs = read(NCCL + second, encoding="utf-16")
    assert [run.op for run in runs] == ["all_reduce"] * 2 + ["all_to_all"] * 2
    assert len({run.series for run in runs}) == 2


def test_nccom_tests_ranks_are_cores(read):
    runs = read(f"$ nccom-test -r 16 -N 2 -b 1kb --check allr --hosts a b\n{NCCOM}", "trn2")
    assert [(run.size_bytes, run.time_s) for run in runs] == TIMINGS
    assert {(run.op, run.chips, run.nodes) for run in runs} == {("all_reduce", 4, 2)}
    assert read(NCCOM, "trn1", op="allr", ranks=16)[0].chips == 8
    unpaired = NCCOM.replace("174.62", "184.80")
    assert read(unpaired, "trn2", op="allr", ranks=128, nodes=1)[0].ranks_per_chip == 8


def test_nccom_tests_report(read):
    rows = [
        {"size(B)": 1024, "time:avg(us)": 50.5},
        {"error": "x"},
        {"size(B)": 1e9, "time(us)": 1e4},
    ]
    runs = read(json.dumps({"config": {}, "results": rows}), "trn2", op="all_gather", ranks=64)
    assert [(run.size_bytes, run.time_s) for run in runs] == TIMINGS


@pytest.mark.parametrize(
    "text",
    [
        "op,chips,size_bytes,time_s\nall_reduce,16,1024,5.05e-5\nall_reduce,16,1e9,0.01\n",
        "Our runs\n\nCollective;GPUs;Size;Time (us)\nAllReduce;16;1 KiB;50,5\nallr;16;1 GB;10000\n",
    ],
)
def test_tables(read, text):
    runs = read(text)
    assert [(run.size_bytes, run.time_s) for run in runs] == TIMINGS
    assert {(run.op, run.ranks, run.system) for run in runs} == {("all_reduce", 16, "p5")}


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (HEADER + ROWS, {}, "Add --op OP and --ranks N. Its bandwidths would fit all_reduce on 16"),
        (RANKS + HEADER + ROWS.replace("187.50", "93.75"), {}, "which operation ran. Add --op OP."),
        (HEADER + ROWS.replace("187.50", "100.00"), {"ranks": 2}, "Add --op OP."),
        (HEADER + ROWS, {"op": "all_gather", "ranks": 16}, "run.txt:4: for all_gather on 16 ranks"),
        (HEADER + ROWS, {"op": "reduce", "ranks": 16}, "--op: unknown op"),
        (HEADER + ROWS, {"op": "allr", "ranks": 16, "nodes": 3}, "3 nodes cannot share 16 ranks"),
        (NCCL, {"system": "polaris"}, "a node of polaris has room for 4"),
        (NCCL, {"system": None}, "Add --system"),
        (NCCL.replace("all_reduce", "gather"), {}, 'run.txt:1: "gather" is not simulated'),
        (NCCL.replace("Rank  9 Group  0", "Rank  9 Group  1"), {}, "split in groups"),
        (HEADER + "8 2 float sum -1 fast 1 1 0 1 1 1 0", {}, "run.txt:2: the mean or median time"),
        (HEADER, {}, "has no timings"),
        ('{"results": [{"size(B)": 1', {}, "run.txt:1: this is not JSON"),
        ("size,time_s\n1024,0.1\n", {}, "run.txt:2: the row has no `op`. Fill it in, or add --op"),
        ("op,chips,size,time_s\nallr,8,1024,0\n", {}, "must be a time above 0"),
        ("op,chips,size,time\nallr,8,1024,5\n", {}, "run.txt:2: time"),
    ],
)
def test_what_is_missing_or_wrong_is_named(read, text, flags, message):
    with pytest.raises(ScenarioError) as refusal:
        read(text, **flags)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "system", "chips", "nodes", "time_us"),
    [
        ("nccl-cputime.log", "p5", 8, 1, 4100),
        ("nccl-path.log", "p5", 8, 1, 4100),
        ("nccl.json", "p5", 8, 1, 4100),
        ("nccl-mpirun-tag.log", "p5", 16, 2, 10000),
        ("nccom-lnc1.log", "trn2", 16, None, 900),
    ],
)
def test_the_tools_own_rules(name, system, chips, nodes, time_us):
    assert is_collective_file(DATA / name)
    (*_, run), notes = read_collective_runs(DATA / name, system=system)
    assert (run.op, run.chips, run.nodes, notes) == ("all_reduce", chips, nodes, [])
    assert run.time_s == pytest.approx(time_us * 1e-6, rel=1e-4)


def test_cpu_time_is_never_taken_for_a_collectives_time(read):
    runs = read(NCCL.replace(" time", " cputime").replace("10000 ", "9.5 "))
    assert [(run.size_bytes, run.time_s) for run in runs] == TIMINGS[1:]
    assert "run.txt:20: the time is CPU time" in read.notes[0]
    report = (DATA / "nccl.json").read_text().replace('"time": 4100.0', '"cpu_time": 9.5')
    assert read(report)[0].time_s == pytest.approx(4100e-6, rel=1e-4)


def test_lnc_comes_from_the_command_or_else_from_the_environment(read):
    command = f"nccom-test \\\n  -r16 allr\n{NCCOM}"
    text = f"# export NEURON_LOGICAL_NC_CONFIG=1\n{command}NEURON_LOGICAL_NC_CONFIG=1 {command}"
    text += f'{command}export NEURON_LOGICAL_NC_CONFIG="1"\n{command}{command}'
    assert [run.chips for run in read(text, "trn2")[::2]] == [4, 2, 4, 2, 2]
    assert read(f"NEURON_LOGICAL_NC_CONFIG=2 {command}", "trn1")[0].chips == 8


@pytest.mark.parametrize(
    ("text", "sizes", "note"),
    [
        (NCCL.replace("50.5", "fast"), [1e9], 'run.txt:20: the mean or median time is "fast"'),
        (NCCL[:-60], [1024], "run.txt:21: the row has"),
        (NCCL + "12 34 packets dropped\n", [1024, 1e9], "run.txt:23: the row has"),
        (NCCL.replace("all_reduce", "gather") + NCCL, [1024, 1e9], '"gather" is not simulated'),
        ("op,chips,size,time_s\nallr,8,64,OOM\nallr,8,32,1\n", [32], 'run.txt:2: time_s is "OOM"'),
    ],
)
def test_an_odd_row_or_run_is_named_and_the_rest_is_read(read, text, sizes, note):
    assert [run.size_bytes for run in read(text)] == sizes
    assert note in read.notes[0]


def test_a_garbled_rank_line_does_not_change_the_ranks(read):
    assert read(NCCL.replace("Rank  3 Group", "Rank  3 Grwarning"))[0].ranks == 16


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"schemaVersion": 1, "traceEvents": []}', "Kineto.*chakra_trace_link"),
        ("# OSU MPI Allreduce Latency Test v7\n# Size  Avg Latency(us)\n4  1.5\n", "OSU.*CSV"),
        ("# nThread 1 nGpus 1\nSegmentation fault\n", "no table of times"),
    ],
)
def test_a_form_that_is_not_read_is_named(tmp_path, text, message):
    (tmp_path / "run").write_text(text)
    with pytest.raises(ScenarioError, match=message):
        read_collective_runs(tmp_path / "run")
