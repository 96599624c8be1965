"""A trace job as one program for each rank."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby

import numpy as np

from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.trace import Node, Recording, TraceJob, absent_ranks
from sim.workloads.program import (
    Block,
    Collective,
    Compute,
    Findings,
    Launch,
    Op,
    ProcessGroups,
    Program,
    Receive,
    Send,
    Wait,
    Workload,
)
from sim.workloads.trace.call_times import solo_times
from sim.workloads.trace.matching import NodeRef, TraceCall, match
from sim.workloads.trace.order import DryRun
from sim.workloads.trace.waits import ProgramEntry, is_forced, with_dependencies


def trace(job: TraceJob, cluster: Cluster, chips: int) -> Workload:
    """The workload of a trace job: each file is a role."""
    recording, ranks = Recording.unpack(job.recording), chips * cluster.ranks_per_chip
    _check_ranks(job, recording, ranks, cluster.ranks_per_chip)
    traces = [(*nodes, _final_node(nodes)) for nodes in recording.ranks]
    everyone = tuple(range(ranks))
    groups = {
        name: members if members and not job.replicate else everyone
        for name, members in recording.groups.items()
    }
    with _blaming_the_files():
        calls = match(traces, groups)
    writer = _TraceWriter(job, cluster, calls)
    with _blaming_the_files():
        orders = DryRun(traces, writer.calls, writer.seconds).orders()
    programs = []
    approximations: dict[str, str] = {}
    for rank, (nodes, order) in enumerate(zip(traces, orders, strict=True)):
        entries = list(with_dependencies(rank, nodes, order, writer.calls))
        programs.append(Program.repeating(_in_blocks(writer.ops(rank, nodes, entries)), job.steps))
        if not (approximations or is_forced(nodes, entries)):
            approximations["trace_order"] = (
                f'The trace of job "{job.name}" leaves the order of some nodes to their timing, so '
                "it was fixed beforehand from estimated times."
            )
    notes = [f'In the trace of job "{job.name}", {note}.' for note in _notes(job, recording)]
    return Workload(
        tuple(programs),
        role=np.arange(ranks, dtype=np.int64) % len(programs),
        replica_set=np.zeros(ranks, dtype=np.int64),
        findings=lambda _: Findings(notes=notes, approximations=approximations),
        steps=job.steps,
        coupled=True,
    )


@contextmanager
def _blaming_the_files() -> Iterator[None]:
    try:
        yield
    except ScenarioError as error:
        raise error.under("path") from None


def _check_ranks(job: TraceJob, recording: Recording, ranks: int, per_chip: int) -> None:
    """Refuse a trace whose files are not one for each rank of the job, unless it is replicated."""
    files = len(recording.ranks)
    sends = any(node.kind in ("send", "receive") for node in recording.ranks[0])
    subgroups = any(0 < len(group) < recording.least_ranks for group in recording.groups.values())
    can_stand_in = files == 1 and not sends and not subgroups
    if job.replicate:
        if not can_stand_in:
            raise ScenarioError(
                "`replicate` takes the trace of one rank, with no sends and only collectives of "
                "all ranks. Leave it out, and give a trace for each rank.",
                ("replicate",),
            )
        return
    has = f"{job.path} has {'only rank 0' if files == 1 else f'ranks 0 to {files - 1:,}'}"
    ways = ["Add their files"] + ["set `replicate: true` to play rank 0 on all"] * can_stand_in
    if recording.least_ranks > files:
        raise ScenarioError(
            f"{has}, but speaks of {recording.least_ranks:,}: "
            f"{absent_ranks(range(files), recording.least_ranks)} missing. {', or '.join(ways)}.",
            ("path",),
        )
    fit = f"`chips: {files // per_chip}`" if files % per_chip == 0 else f"{files:,} ranks"
    if ranks > files:
        raise ScenarioError(
            f'{has}, but job "{job.name}" has {ranks:,}: {absent_ranks(range(files), ranks)} '
            f"missing. {', or '.join([*ways, f'give the job {fit}'])}.",
            ("chips",) if job.chips else ("path",),
        )
    if ranks < files:
        message = f'{has}, but job "{job.name}" has only {ranks:,}. Give it {fit}.'
        raise ScenarioError(message, ("chips",))


def _notes(job: TraceJob, recording: Recording) -> Iterator[str]:
    yield from recording.notes
    computes = [node for nodes in recording.ranks for node in nodes if node.kind == "compute"]
    if any(node.seconds for node in computes) and job.speedup == 1:
        yield "computes take as long as where they were recorded; `speedup` scales them"
    if any(node.flops or node.size_bytes for node in computes):
        yield "computes with no duration run at the chip's peak rates"
    if len(recording.ranks) == 1 and recording.groups and not job.replicate:
        yield "there is only rank 0, so collectives take no time; `replicate` adds the others"


def _final_node(nodes: Sequence[Node]) -> Node:
    """An empty compute that depends on all other nodes, so that the step waits for them."""
    followed = {position for node in nodes for position in node.after}
    return Node(-1, "end", "compute", tuple(sorted(set(range(len(nodes))) - followed)))


def _in_blocks(ops: Iterator[Op]) -> list[Op]:
    """Wrap each run of computes in a `Block`, which the engine fuses."""
    runs = groupby(ops, lambda op: isinstance(op, Compute))
    return [op for fused, run in runs for op in ([Block(tuple(run))] if fused else run)]


class _TraceWriter:
    """Turns nodes into ops. All ranks share the ops of a call."""

    def __init__(self, job: TraceJob, cluster: Cluster, calls: Sequence[TraceCall]) -> None:
        self._job, self._cluster = job, cluster
        self.calls: Mapping[NodeRef, TraceCall] = {
            at: call for call in calls for at in call.callers
        }
        self._arriving = {call.receiver: call for call in calls if call.receiver}
        self._groups = cache(self._new_groups)
        self._collective = cache(self._new_collective)
        self._call_op = cache(self._new_call_op)
        self._call_s = solo_times(calls, cluster, job.algorithm)
        chip, ranks = cluster.chip, cluster.ranks_per_chip
        self._flops = chip.flops.get("bf16", next(iter(chip.flops.values()))) / ranks
        self._bandwidth = chip.memory_bandwidth / ranks

    def seconds(self, work: Node | TraceCall) -> float:
        """The time of a compute or a host op, or an estimate of a call's."""
        if isinstance(work, TraceCall):
            return self._call_s[work]
        if work.kind == "host":
            return work.seconds
        roofline = max(work.flops / self._flops, work.size_bytes / self._bandwidth)
        return work.seconds / self._job.speedup + roofline

    def ops(
        self, rank: int, nodes: Sequence[Node], entries: Sequence[ProgramEntry]
    ) -> Iterator[Op]:
        """A rank's ops: each node, after waits for the calls and receives that it depends on.

        Only the chip can launch a call. So if one becomes ready during a compute, the compute is
        split in two at that point, and the launch goes between the parts.
        """
        rest: Compute | None = None  # what is left of the latest compute
        from_s = until_s = 0.0  # when that part starts and ends in the dry run
        for (at, position, stall_s), dependencies in entries:
            node = nodes[position]
            if rest and at.time_s >= until_s:  # always so at the final node
                yield rest
                rest = None
            elif rest and at.time_s > from_s:
                yield Compute(at.time_s - from_s, rest.name)
                rest, from_s = Compute(until_s - at.time_s, rest.name), at.time_s
            for other in dependencies:
                if call := self.calls.get((rank, other)):
                    yield Wait(self._call_op(call) if call.op == "send" else call)
                elif call := self._arriving.get((rank, other)):
                    yield Receive(self._call_op(call).collective, call)
            if stall_s:
                yield Compute(stall_s, "host")
            elif node.kind != "compute":
                yield self._call_op(self.calls[rank, position])
            elif seconds := self.seconds(node):
                rest, from_s, until_s = Compute(seconds, node.name), at.time_s, at.time_s + seconds

    def _new_call_op(self, call: TraceCall) -> Launch | Send:
        groups = self._groups(call.ranks, call.stream, call.op == "send")
        collective = self._collective(groups, call.op, call.size_bytes)
        return Send(collective, call) if call.op == "send" else Launch(collective, call)

    def _new_collective(self, groups: ProcessGroups, op: str, size_bytes: float) -> Collective:
        return Collective(groups, op, size_bytes, "trace", algorithm=self._job.algorithm)

    def _new_groups(self, ranks: tuple[int, ...], stream: str, sends: bool) -> ProcessGroups:
        return ProcessGroups(np.array([ranks], dtype=np.int64), "pp" if sends else "dp", stream)
