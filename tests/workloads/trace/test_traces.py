"""Chakra traces, written here byte by byte, and replayed on 100 GB/s ports."""

import gzip
import json
import random
import runpy
import shutil

import pandas as pd
import pytest
from paper import cluster

import sim
from sim.inputs.scenarios.catalog import shipped

GB = 10**9
ALL_REDUCE, ALL_GATHER, BROADCAST, ALL_TO_ALL, REDUCE_SCATTER, BARRIER = 0, 2, 5, 6, 7, 9


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def node(id, type, after=(), us=0, name=None, extra=b"", **attributes):
    body = (field(1, id) if id else b"") + field(2, name or f"n{id}") + field(3, type)
    body += field(5, b"".join(map(varint, after))) + (field(7, us) if us else b"") + extra
    for key, value in attributes.items():
        number = {bool: 27, int: 9, str: 29, bytes: 28}[value.__class__]
        body += field(10, field(1, key) + field(number, value))
    return body


def compute(id, ms, after=(), **keys):
    return node(id, 4, after, us=ms * 1000, **keys)


def collective(id, size, after=(), op=ALL_REDUCE, **keys):
    return node(id, 7, after, comm_type=op, comm_size=size, **keys)


def send(id, size, to, after=(), tag=0):
    return node(id, 5, after, comm_size=size, comm_dst=to, comm_tag=tag)


def receive(id, size, source, after=(), tag=0):
    return node(id, 6, after, comm_size=size, comm_src=source, comm_tag=tag)


def encoded(nodes):
    return b"".join(varint(len(body)) + body for body in (field(1, "0.0.4"), *nodes))


@pytest.fixture
def replay(tmp_path):
    def run(ranks=(), chips=None, top=None, **keys):
        for rank, nodes in enumerate(ranks):
            if nodes is not None:
                (tmp_path / f"w.{rank}.et").write_bytes(encoded(nodes))
        job = {"name": "t", "kind": "trace", "path": str(tmp_path), "algorithm": "ring"} | keys
        return sim.run({"cluster": cluster(chips=chips or len(ranks)), "jobs": [job]} | (top or {}))

    return run


def ms(result):
    return pytest.approx(result.summary["simulated_s"] * 1000)


@pytest.mark.parametrize(
    ("op", "size", "time"),
    [
        (ALL_REDUCE, GB, 17.5),
        (REDUCE_SCATTER, GB, 8.75),
        (ALL_GATHER, GB // 8, 8.75),
        (BARRIER, 9, 0),
    ],
)
def test_a_collectives_size_is_the_ranks_input(replay, op, size, time):
    assert ms(replay([[collective(0, size, op=op)]] * 8)) == time


def test_a_call_waits_for_its_data_and_runs_beside_other_computes(replay):
    chain = [compute(1, 5), collective(2, GB, [1]), compute(3, 4, [1]), compute(4, 1, [2, 3])]
    result = replay([chain] * 2)
    assert ms(result) == 5 + 10 + 1
    assert result.jobs.all_reduce_exposed_s[0] == pytest.approx(0.006)


def test_the_order_of_the_file_does_not_hold_up_what_is_ready(replay):
    nodes = [compute(1, 1, [3]), compute(2, 8), collective(3, GB)]
    assert ms(replay([nodes] * 2)) == 11


def test_calls_of_one_group_follow_each_other_beside_a_long_compute(replay):
    nodes = [compute(1, 30), collective(2, GB), collective(3, GB, [2])]
    assert ms(replay([nodes] * 2)) == 30


@pytest.mark.parametrize("latency_ms", [0, 1])
def test_a_call_that_another_makes_ready_starts_during_an_unrelated_compute(replay, latency_ms):
    # Each all-reduce takes 10 ms and two ring steps. Both fit beside the compute of 30 ms.
    nodes = [compute(1, 30), collective(2, GB, pg_name="a"), collective(3, GB, [2], pg_name="b")]
    wired = cluster(chips=2)
    wired["scale_up"][0]["latency"] = f"{latency_ms} ms"
    assert ms(replay([nodes] * 2, top={"cluster": wired})) == 30
    nodes[0] = compute(1, 15)
    assert ms(replay([nodes] * 2, top={"cluster": wired})) == 2 * (10 + 2 * latency_ms)


def test_a_call_that_the_host_launches_starts_during_an_unrelated_compute(replay):
    nodes = [compute(1, 8), compute(2, 3, is_cpu_op=True), collective(3, GB, [2])]
    result = replay([nodes] * 2)
    assert ms(result) == 3 + 10
    assert result.chips.compute_s.tolist() == pytest.approx([0.008] * 2)


def test_what_was_received_is_passed_on_during_an_unrelated_compute(replay):
    relay = [compute(1, 25), receive(2, GB, 0), send(3, GB, 2, [2])]
    last = [receive(1, GB, 1), compute(2, 7, [1])]
    assert ms(replay([[send(1, GB, 1)], relay, last])) == 10 + 10 + 7


def test_an_early_rank_issues_its_call_before_it_goes_on(replay):
    early = [collective(1, GB), compute(2, 50)]
    late = [compute(1, 5), collective(2, GB, [1]), compute(3, 30, [2])]
    assert ms(replay([early, late])) == 50


@pytest.mark.parametrize(
    ("nodes", "exact"),
    [
        # Data parallelism: each gradient leaves beside the next layer.
        ([compute(1, 5), collective(2, GB, [1]), compute(3, 5, [1]), collective(4, GB, [3])], True),
        # Two nodes that need the same call.
        ([collective(1, GB), collective(2, GB, [1], pg_name="b"), compute(3, 1, [1])], True),
        ([compute(1, 1), compute(2, 1)], True),
        # Which of the last two runs first depends on how long the call takes.
        ([collective(1, GB), compute(2, 8), compute(3, 1, [1]), compute(4, 1, [2])], False),
        ([compute(1, 2, is_cpu_op=True), compute(2, 1, [1])], False),
    ],
)
def test_an_order_that_rests_on_estimated_times_is_reported(replay, nodes, exact):
    result = replay([nodes] * 2)
    assert result.approximations.name.tolist() == ([] if exact else ["trace_order"])
    assert result.summary["exact"] == exact


def test_a_receive_waits_for_the_send_with_its_tag(replay):
    first = [send(1, GB, 1, tag=7), compute(2, 3, [1]), send(3, GB, 1, [2], tag=8)]
    second = [receive(1, GB, 0, tag=8), receive(2, GB, 0, tag=7), compute(3, 2, [1])]
    assert ms(replay([first, second])) == 10 + 3 + 10 + 2


def test_computes_with_no_duration_take_the_roofline(replay):
    nodes = [node(1, 4, num_ops=10**12, tensor_size=GB), node(2, 2, [1], tensor_size=4 * GB)]
    assert ms(replay([nodes])) == 10 + 2


def test_the_host_counts_only_where_the_chip_waits_for_it(replay):
    launches = [compute(1, 2, is_cpu_op=True), compute(2, 3, [1], is_cpu_op=1)]
    kernels = [compute(3, 10, [1]), compute(4, 1, [2]), node(5, 7, [4], us=500, is_cpu_op=True)]
    assert ms(replay([launches + kernels])) == 2 + 10 + 1 + 0.5


def test_steps_speedup_and_faults_act_on_a_trace(replay):
    ranks = [[compute(1, 10), collective(2, GB, [1])]] * 2
    assert ms(replay(ranks, steps=3)) == 60
    assert ms(replay(ranks, speedup=2)) == 15
    assert ms(replay(ranks, top={"faults": [{"chip": 1, "factor": 0.5}]})) == 30
    assert replay(ranks, algorithm="mesh").collectives.algorithm[0] == "mesh"


@pytest.mark.parametrize("source", ["file", "metadata", "callers"])
def test_groups_come_from_a_file_the_trace_or_their_callers(replay, tmp_path, source):
    groups = {"a": [0, 2], "b": [1, 3]}
    listed = json.dumps([{"pg_name": name, "ranks": ranks} for name, ranks in groups.items()])
    header = [node(9, 1, extra=field(8, field(1, repr([listed]))))] * (source == "metadata")
    if source == "file":
        (tmp_path / "w.json").write_text(json.dumps(groups))
    result = replay([[*header, collective(1, GB, pg_name=name)] for name in "abab"])
    assert ms(result) == 10
    assert any("ranks that call it" in note for note in result.notes) == (source == "callers")


def test_one_rank_can_stand_for_all(replay):
    ranks = [[compute(1, 1), collective(2, GB, [1])]]
    result = replay(ranks, chips=8, replicate=True)
    assert ms(result) == 18.5
    assert result.summary["agents"] == 1
    with pytest.raises(sim.ScenarioError, match=r"ranks 1, 2, 3 are missing.*replicate"):
        replay(ranks, chips=4)


def test_a_loaded_or_saved_scenario_needs_no_files(replay, tmp_path, tmp_path_factory):
    (tmp_path / "w.0.et.gz").write_bytes(gzip.compress(encoded([compute(1, 7)])))
    result = replay(chips=1)
    out = result.save(tmp_path_factory.mktemp("out"))
    shutil.rmtree(tmp_path)
    assert ms(sim.run(result.scenario, {"jobs.t.steps": 2})) == 14
    assert ms(sim.run(out / "scenario.json")) == 7


def random_traces(rng, ranks):
    """Ranks that take part in one global sequence of events, with random local dependencies."""
    traces = [[] for _ in range(ranks)]

    def add(rank, make, *arguments, **keys):
        nodes = traces[rank]
        after = rng.sample(range(len(nodes)), min(len(nodes), rng.randrange(3)))
        nodes.append(make(len(nodes), *arguments, after=after, **keys))

    for _ in range(40):
        members, size = sorted(rng.sample(range(ranks), 2)), rng.choice([0, 10**7, 10**8])
        match rng.randrange(4):
            case 0:
                for rank in (members := rng.choice([members, range(ranks)])):
                    add(rank, collective, size, pg_name=str(members))
            case 1:
                rng.shuffle(members)
                add(members[0], send, size, members[1])
                add(members[1], receive, size, members[0])
            case _:
                add(members[0], compute, rng.randrange(4), is_cpu_op=rng.random() < 0.3)
    return traces


@pytest.mark.parametrize("seed", range(12))
def test_any_consistent_trace_ends_and_folds_exactly(replay, seed):
    traces = random_traces(random.Random(seed), 4)
    folded, unfolded = (replay(traces, steps=2, top={"method": m}) for m in ("folded", "unfolded"))
    assert folded.jobs.status[0] == "finished"
    pd.testing.assert_frame_equal(folded.chips, unfolded.chips)
    assert folded.breakdown.chip_s.sum() == pytest.approx(4 * folded.summary["simulated_s"])


@pytest.mark.parametrize("seed", range(3))
def test_a_replicated_trace_folds_exactly(replay, seed):
    nodes = [compute(1, 3), collective(2, GB, [1]), collective(3, GB, op=ALL_TO_ALL)]
    top = {"faults": [{"chip": seed, "factor": 0.5}]}
    folded, unfolded = (
        replay([nodes], chips=8, replicate=True, algorithm="auto", top=top | {"method": method})
        for method in ("folded", "unfolded")
    )
    assert folded.summary["agents"] < unfolded.summary["agents"]
    pd.testing.assert_frame_equal(folded.chips, unfolded.chips)


ONE = [collective(1, GB)]
CROSSED = [
    [collective(1, GB, pg_name=first), collective(2, GB, [1], pg_name=second)]
    for first, second in ("ab", "ba")
]


@pytest.mark.parametrize(
    ("ranks", "keys", "words"),
    [
        ([ONE, None, None, ONE], {}, "ranks 1, 2 are missing"),
        ([ONE, ONE], {"chips": 3}, "rank 2 is missing.*`chips: 2`"),
        ([ONE, ONE], {"chips": 1}, "has only 1. Give it `chips: 2`"),
        ([[send(1, 1, 20)]], {}, "ranks 1 to 20 are missing"),
        ([ONE, [compute(1, 1)]], {}, 'rank 1 never joins the all_reduce.*"n1"'),
        ([ONE, [collective(1, GB, op=BROADCAST)]], {}, "all_reduce.*rank 0, but broadcast.*rank 1"),
        ([ONE, [collective(1, 5)]], {}, "of 5 B"),
        (CROSSED, {}, "deadlock: rank 0 waits in all_reduce node 1.* for rank 1; rank 1 waits"),
        ([[receive(1, 1, 1)], [compute(1, 1)]], {}, "rank 0 would wait for ever.*sends 0"),
        (
            [[receive(1, 1, 1 - rank), send(2, 1, 1 - rank, [1])] for rank in (0, 1)],
            {},
            "deadlock: rank 0 waits in receive node 1",
        ),
        (
            [[compute(1, 1, [3]), compute(2, 1, [1]), compute(3, 1, [2]), compute(4, 1)]],
            {},
            r"w.0.et has a dependency cycle.*node 1 .* -> node 2 .* -> node 3 .* -> node 1",
        ),
        ([[compute(1, 1, [1])]], {}, "dependency cycle"),
        ([[compute(1, 1, [5])]], {}, "depends on node 5.*cut off"),
        ([[compute(1, 1), compute(1, 2)]], {}, "id of another node"),
        ([[node(1, 7, comm_type=0)]], {}, "has no `comm_size`"),
        ([[collective(1, -5)]], {}, "has a bad `comm_size`"),
        ([[collective(1, 5, op=12)]], {}, "`comm_type` 12"),
        ([[collective(1, 5, involved_dim=field(1, b"\1\0"))]], {}, "involved_dim"),
        ([ONE, ONE], {"algorithm": "in_switch"}, "algorithm: in_switch cannot serve"),
        ([[]], {}, "no nodes"),
        ([ONE, ONE], {"replicate": True}, "trace of one rank"),
        ([], {"chips": 1}, "holds no Chakra traces"),
        ([], {"chips": 1, "path": "nowhere"}, "is not there"),
    ],
)
def test_what_is_wrong_with_a_trace_is_named(replay, ranks, keys, words):
    with pytest.raises(sim.ScenarioError, match=words):
        replay(ranks, **keys)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_ends_early_is_cut_off(replay, tmp_path, pack):
    whole = pack(encoded([compute(1, 1, name="x" * 200)]))
    for length in {0, 3, 9, 20, len(whole) - 1}:
        (tmp_path / "w.0.et").write_bytes(whole[:length])
        with pytest.raises(sim.ScenarioError, match=r"w\.0\.et .*cut off"):
            replay(chips=1)


def test_one_of_two_traces_in_a_folder_can_be_named(replay, tmp_path):
    (tmp_path / "other.0.et").write_bytes(encoded([compute(1, 2)]))
    with pytest.raises(sim.ScenarioError, match="holds 2 traces"):
        replay([[compute(1, 1)]])
    assert ms(replay(chips=1, path=str(tmp_path / "other"))) == 2
    assert ms(replay(chips=1, path=str(tmp_path / "w.0.et"))) == 1


def test_damaged_files_run_or_are_refused(replay, tmp_path):
    rng = random.Random(0)
    traces = [encoded(nodes) for nodes in random_traces(rng, 2)]
    (tmp_path / "w.1.et").write_bytes(traces[1])
    refused = 0
    for _ in range(150):
        data = bytearray(traces[0])
        for _ in range(rng.randrange(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([1, 1, 1, 0, 9])] = [
                rng.choice([0, 1, 7, 255, rng.randrange(256)])
            ]
        (tmp_path / "w.0.et").write_bytes(data)
        try:
            assert replay(chips=2).jobs.status[0] == "finished"
        except sim.ScenarioError:
            refused += 1
    assert 30 < refused < 150


def test_the_shipped_trace_is_what_its_script_writes(tmp_path):
    folder = shipped("scenarios/traces")
    runpy.run_path(str(folder / "write_data_parallel.py"))["main"](tmp_path)
    written = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert written == {path.name: path.read_bytes() for path in folder.glob("data-parallel/*")}
