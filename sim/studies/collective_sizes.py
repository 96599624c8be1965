"""One collective over a range of sizes, as nccom-test and nccl-tests run it."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sim.collectives.ops import bus_factor
from sim.collectives.planner import Planner
from sim.collectives.solo import SoloTimer
from sim.engine.placement import place
from sim.fabric.arrays import Ints
from sim.fabric.fleet import Fleet
from sim.inputs.measurements.benchmark import op_named
from sim.inputs.scenarios import loading
from sim.spec.errors import ScenarioError
from sim.spec.jobs import CollectiveJob
from sim.spec.units import parse

MOST_SIZES = 10_000
_SIZES = tuple(2**k for k in range(10, 33))


def collective(
    op: str,
    system: str | os.PathLike[str] | Mapping[str, Any],
    chips: int | None = None,
    *,
    sizes: Iterable[float | str] | float | str = _SIZES,
    algorithm: str | Iterable[str] | Mapping[str, str] = "auto",
    ranks_per_chip: int | None = None,
    overrides: loading.Overrides | None = None,
) -> pd.DataFrame:
    """The time, the algorithm and the bandwidths of a collective on all chips, a row for each size.

    `system` is a catalog name, a path, or the keys of a `cluster`. `sizes` are whole buffers, by
    default from 1 KiB to 4 GiB. `overrides` are paths such as `cluster.nic.bandwidth`.
    """
    cluster = dict(system) if isinstance(system, Mapping) else {"system": system}
    counts = {"chips": chips, "ranks_per_chip": ranks_per_chip}
    cluster |= {key: count for key, count in counts.items() if count is not None}
    name = (isinstance(op, str) and op_named(op)) or op
    job = {
        "name": "collective",
        "kind": "collective",
        "op": name,
        "size": 0,
        "algorithm": algorithm,
    }
    scenario = loading.load({"cluster": cluster, "jobs": [job]}, overrides)
    if stray := [path for path in overrides or () if str(path).split(".")[0] != "cluster"]:
        raise ScenarioError(f"{stray[0]}: only paths under `cluster` can be overridden here.")
    call = scenario.jobs[0]
    assert isinstance(call, CollectiveJob)
    with loading.placing_errors(scenario):
        fleet = Fleet(scenario.cluster)
        (held,) = place(fleet, [call], scenario.seed)
        rows = list(_rows(Planner(fleet.fabric_of(held[0])), held, call, _read(sizes)))
    return pd.DataFrame(rows)


def size_range(smallest: str, largest: str, factor: float) -> list[float]:
    """Sizes from `smallest`, each `factor` times the one before, up to `largest`."""
    low, high = _read([smallest, largest])
    if not (0 < low <= high and factor > 1):
        raise ScenarioError(
            "the sizes need a --min-size above 0, a --max-size no smaller, and a --factor above 1."
        )
    count = int(np.log(high / low) / np.log(factor) + 1e-9) + 1
    if count > MOST_SIZES:
        raise ScenarioError(f"that is more than {MOST_SIZES:,} sizes. Use a larger --factor.")
    return [float(np.rint(low * factor**k)) for k in range(count)]


def _read(sizes: Iterable[float | str] | float | str) -> list[float]:
    given = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    try:
        found = [parse("size", size) for size in given]
    except ValueError as error:
        raise ScenarioError(f"sizes: {error}", placed=True) from None
    if not found or min(found) < 0:
        raise ScenarioError("sizes: give at least one, and none below 0.", placed=True)
    return found


def _rows(
    planner: Planner, chips: Ints, call: CollectiveJob, sizes: list[float]
) -> Iterable[dict[str, Any]]:
    endpoints = planner.fabric.endpoints(chips)
    bound = planner.wire_bound(call.op, 1.0, endpoints)
    timer = SoloTimer(planner)
    shape = timer.shape(endpoints)
    for size in sizes:
        choice, terms = timer.call(shape, call.op, size, call.algorithm)
        rate = size / terms.time_s if terms.time_s else np.nan
        yield {
            "op": call.op,
            "ranks": len(endpoints),
            "size_bytes": size,
            "time_s": terms.time_s,
            "algorithm": choice.name,
            "algorithm_bandwidth_bytes_per_s": rate,
            "bus_bandwidth_bytes_per_s": rate * bus_factor(call.op, len(endpoints)),
            "latency_s": terms.latency_s,
            "transfer_s": terms.transfer_s,
            "wire_bound_s": size * bound,
            "binding_link": terms.binding_link,
            "levels": choice.detail,
        }
