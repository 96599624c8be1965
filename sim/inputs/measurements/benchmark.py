"""One run of nccl-tests or nccom-test, and the rules that their text and JSON output share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim.spec.library import OPS
from sim.spec.names import match, plain, quote
from sim.spec.numerals import read_numeral

NCCL_TEST = re.compile(
    r"\b(all_?reduce|all_?gatherv?|reduce_?scatter|all_?to_?allv?|broadcast|send_?recv"
    r"|reduce|gather|scatter|hypercube)_perf(?:_mpi)?(?![a-z0-9])"
)
"""The name of one of nccl-tests' programs."""

_SHORT_OPS = {
    "allr": "all_reduce",
    "allg": "all_gather",
    "redsct": "reduce_scatter",
    "permute": "send_recv",
}
_COLUMNS = {
    "size": ("size(b)", "size"),
    "time": ("time:avg(us)", "time(us)", "time:p50(us)", "time"),
    "cpu time": ("cputime", "cpu_time"),
    "algbw": ("algbw", "algbw(gb/s)", "alg_bw"),
    "busbw": ("busbw", "busbw(gb/s)", "bus_bw"),
}
_LEAST_ALGBW = 0.5
"""In GB/s. It is printed to two decimals, so a time worked out from less may be over 1% off."""


class Timing(NamedTuple):
    where: str
    size_bytes: float
    time_s: float
    algorithm_bandwidth: float
    """As printed, like `bus_bandwidth`. Only their ratio is used, since the unit varies."""
    bus_bandwidth: float


@dataclass
class BenchmarkLog:
    """One run of a benchmark, and what its output says about it."""

    counts_cores: bool = False
    """Whether it is nccom-test's, whose ranks are NeuronCores and not chips."""
    lnc: int | None = None
    """Neuron's logical NeuronCore configuration: how many physical cores make one rank."""
    op: str | None = None
    ranks: int | None = None
    nodes: int | None = None
    timings: list[Timing] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """The place and the cause of each row that could not be used."""
    unusable: str = ""
    """The place and the cause, if the whole run is of no use."""

    def name_op(self, name: str, where: str) -> None:
        """Set the op from the benchmark's own name for it."""
        self.op = op_named(name)
        advice = f"Use one of {', '.join(OPS)}."
        self.unusable = "" if self.op else f"{where}: {quote(name)} is not simulated. {advice}"

    def place_ranks(self, hosts: Mapping[int, str], groups: int, where: str) -> None:
        """Set the ranks and nodes from the host of each rank, some of which may be missing."""
        if groups > 1:
            self.unusable = f"{where}: the ranks are split in groups. Run one group at a time."
        if hosts:
            self.ranks = max(hosts) + 1
            self.nodes = len(set(hosts.values())) if len(hosts) == self.ranks else None

    def add_row(self, row: Mapping[str, Any], where: str) -> None:
        """Add the timing in a row, whose headers are in lower case. Size 0 is passed over."""
        cells = {
            column: next((row[name] for name in names if name in row), None)
            for column, names in _COLUMNS.items()
        }
        size, time_us, _, algbw, busbw = map(_number, cells.values())
        if size == 0:
            return
        problem = f"the mean or median time is {quote(cells['time'])}, but must be above 0"
        if cells["time"] is None and cells["cpu time"] is not None:
            # With --cputime, nccl-tests prints the time to launch. Its bandwidths are still real.
            time_us = size / algbw / 1e3 if size and algbw and algbw >= _LEAST_ALGBW else None
            problem = "the time is CPU time, and algbw is too small to give the real one"
        if size is None:
            problem = f"the size is {quote(cells['size'])}, but must be a number"
        if size and time_us:
            timing = Timing(where, size, time_us * 1e-6, algbw or 0, (algbw and busbw) or 0)
            self.timings.append(timing)
        else:
            self.left_out.append(f"{where}: {problem}.")


def op_named(name: str) -> str | None:
    """The op that a benchmark's name for it means."""
    return _SHORT_OPS.get(plain(name)) or match(name, OPS)


def _number(cell: Any) -> float | None:
    """The number from 0 up in a cell. Some locales print a decimal comma."""
    number = read_numeral(str(cell))
    return float(number) if number is not None and 0 <= number < 1e30 else None
