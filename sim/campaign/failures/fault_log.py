"""A log of real faults, laid over the simulated cluster."""

import math
from dataclasses import dataclass

from sim.campaign.failures.incidents import Incident
from sim.fabric.fleet import Fleet
from sim.spec.errors import ScenarioError
from sim.spec.failures import FaultLog, LoggedFault, TakesOut
from sim.spec.faults import Component
from sim.spec.names import quote
from sim.spec.streams import stream

MAX_FAULTS = 2_000_000


@dataclass
class LoggedIncidents:
    """A fault log's faults, on this cluster's components."""

    incidents: list[Incident]
    """In order of time."""
    span_s: float
    """When the log's last fault starts."""
    notes: list[str]


def lay_out_log(log: FaultLog, fleet: Fleet, takes_out: TakesOut, seed: int) -> LoggedIncidents:
    """The log's faults. With `nodes` it is sampled or repeated to cover the cluster."""
    if log.rows is None:
        raise ScenarioError("the fault log has not been read. Pass the scenario to sim.load.")
    faults = log.rows.faults
    span = max((fault.start_s for fault in faults), default=0.0)
    numbers = _numbers(faults)
    fabric, all_nodes = fleet.fabrics[0], fleet.cluster.nodes
    sizes = {"node": 1, "chip": fabric.node_chips, "nic": fabric.node_nics}
    counts = {"node": all_nodes, "chip": fleet.chips.total, "nic": fabric.parts.nics.total}
    nodes = log.nodes or _nodes_named(faults, numbers, sizes, all_nodes)
    watched = counts if nodes is None else {key: nodes * n for key, n in sizes.items()}
    for fault, number in zip(faults, numbers, strict=True):
        if number >= watched[fault.component]:
            kind = fault.component
            last = max(n for x, n in zip(faults, numbers, strict=True) if x.component == kind)
            raise ScenarioError(_beyond(log, fault, last + 1, watched[kind]))
    copies = -(-all_nodes // (nodes or all_nodes))
    if copies * len(faults) > MAX_FAULTS:
        raise ScenarioError(
            f"{copies:,} copies of {len(faults):,} faults are more than the limit of "
            f"{MAX_FAULTS:,}. Use a part of the log, or give its rate in `failures`."
        )
    rng = stream(seed, "fault log")
    # A log names only nodes that failed, so where they lie among those it watched is drawn.
    deal = rng.permutation(copies * nodes).reshape(copies, -1) if nodes else None
    incidents = []
    for copy in range(copies):
        shift = rng.random() * span if copy else 0.0
        for fault, number in zip(faults, numbers, strict=True):
            if deal is not None:
                node, offset = divmod(number, sizes[fault.component])
                number = int(deal[copy, node]) * sizes[fault.component] + offset
            if number < counts[fault.component]:
                start = fault.start_s + shift - (span if fault.start_s + shift > span else 0.0)
                end = math.inf if fault.end_s is None else fault.end_s + (start - fault.start_s)
                part = Component.model_validate({fault.component: number})
                out = log.takes_out or takes_out
                incidents.append(Incident(part, start, end, fault.factor, out, fault.cause))
    incidents.sort(key=lambda incident: incident.start)
    return LoggedIncidents(incidents, span, _notes(log, faults, nodes, all_nodes))


def _is_name(target: str) -> bool:
    """Ten digits or more are an id, such as a serial number: no cluster has that many parts."""
    return not target.isdecimal() or len(target) >= 10


def _numbers(faults: tuple[LoggedFault, ...]) -> list[int]:
    """Each fault's component number. If a log has names, they are numbered as they first appear."""
    named = {x.component for x in faults if _is_name(x.target)}
    seen: dict[str, dict[str, int]] = {component: {} for component in named}
    return [
        seen[x.component].setdefault(x.target, len(seen[x.component]))
        if x.component in named
        else int(x.target)
        for x in faults
    ]


def _nodes_named(
    faults: tuple[LoggedFault, ...], numbers: list[int], sizes: dict[str, int], most: int
) -> int | None:
    """How many nodes a log of names must have watched, if that is more than the cluster's."""
    if not any(_is_name(fault.target) for fault in faults):
        return None
    nodes = 1 + max(n // sizes[x.component] for x, n in zip(faults, numbers, strict=True))
    return nodes if most < nodes <= len(faults) else None


def _beyond(log: FaultLog, fault: LoggedFault, needed: int, known: int) -> str:
    has = "the cluster has" if log.nodes is None else "`nodes` allows for"
    return (
        f"{log.log}:{fault.line}: there is no room for {fault.component} {quote(fault.target)}: "
        f"the log needs {needed:,} {fault.component}s, but {has} {known:,}. Give `nodes`, the "
        "number of nodes that the log watched, and it is scaled to the cluster."
    )


def _notes(
    log: FaultLog, faults: tuple[LoggedFault, ...], watched: int | None, nodes: int
) -> list[str]:
    notes = []
    if endless := sum(fault.end_s is None for fault in faults):
        notes.append(f"Faults in the log that have no end, and so last for ever: {endless:,}.")
    named = next((fault.target for fault in faults if _is_name(fault.target)), None)
    if named and not watched:
        notes.append(
            f"The log has names such as {quote(named)}, so its parts are numbered from 0 in the "
            "order in which they first fail. With `nodes` they are dealt out at random."
        )
    if watched and watched > nodes:
        notes.append(f"The cluster gets the faults of {nodes:,} of the log's {watched:,} nodes.")
    if watched and not log.nodes:
        notes.append(
            "A log names only the nodes that failed, so this overstates the rate of faults. "
            "Give `nodes`, the number that it watched."
        )
    if log.nodes and log.nodes < nodes:
        notes.append(
            f"The log of {log.nodes:,} nodes is repeated over the cluster's {nodes:,}, "
            "each copy shifted in time."
        )
    return notes
