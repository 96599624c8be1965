"""Reading what nccl-tests and nccom-test print, and tables of the same."""

import json

import pytest

from sim.inputs.measurements.collective_runs import is_collective_file, read_collective_runs
from sim.spec.errors import ScenarioError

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
        return read_collective_runs(path, system=system, **flags)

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
        NCCL.replace("-1  50.5", "-1box0:70:70 [0] NCCL INFO Launch mode 2 3 x\n  50.5"),
        NCCL.replace(HEADER, f"{HEADER}box0:70:81 [0] NCCL INFO Channel 00 : 1 2 via P2P\n"),
        NCCL.replace("root ", "")
        .replace("-1 ", "")
        .replace("#wrong", "error")
        .replace("N/A", "2e-07"),
        NCCL.replace("  sum", ""),
        RANKS + HEADER + ROWS,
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
        (NCCL.replace("50.5", "fast"), {}, 'run.txt:20: the mean or median time is "fast"'),
        (NCCL[:-60], {}, "run.txt:21: the row has"),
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
