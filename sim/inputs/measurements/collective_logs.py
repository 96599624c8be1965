"""What nccl-tests and nccom-test print, with whatever launchers and debug lines add to it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim.spec.errors import ScenarioError
from sim.spec.library import OPS
from sim.spec.names import match, plain, quote
from sim.spec.numerals import read_numeral

_SHORT_OPS = {
    "allr": "all_reduce",
    "allg": "all_gather",
    "redsct": "reduce_scatter",
    "permute": "send_recv",
}
_UNEVEN_OPS = ("alltoallv", "allgv")
_NOISE = re.compile(
    r"\[\d+,\d+\]<std(?:out|err)>:"  # mpirun's tag, which can fall inside a row
    r"|\x1b\[[\d;]*m"
    r"|(?:[A-Za-z][\w.-]*:\d+:\d+ \[\d+\] \S*? ?)?NCCL (?:INFO|WARN).*"
)
_HEADER = re.compile(r"\bsize(?:\(B\))?\s+count\b.*\b(?:cpu)?time\b.*", re.IGNORECASE)
_ROW = re.compile(r"(?:^|[\s:\]])(\d+\s+\d+\s+(?:\d+\s+\d+\s+)?[A-Za-z]+\d*\w*(?:\s.*|$))")
_REST_OF_ROW = re.compile(r"\s*(?:\S+:)?((?:\s+(?:[-+.\deE]+|N/A))+)\s*")
_RANK = re.compile(r"\bRank\s+(\d+)\s+(?:Group\s+(\d+)\s+)?Pid\s+\d+\s+on\s+(\S+)")
_TEST = re.compile(r"\b(\w+)_perf(?:_mpi)?\b")
_TIME_COLUMNS = ("time:avg(us)", "time(us)", "time:p50(us)", "time", "cputime")


class Timing(NamedTuple):
    where: str
    size_bytes: float
    time_s: float
    algorithm_bandwidth: float
    """As printed, like the next: only their ratio is used, since the unit varies."""
    bus_bandwidth: float


@dataclass
class BenchmarkLog:
    """One run of a benchmark, and what its output says about it."""

    counts_cores: bool = False
    """Whether it is nccom-test's, whose ranks are cores."""
    op: str | None = None
    ranks: int | None = None
    nodes: int | None = None
    timings: list[Timing] = field(default_factory=list)


def op_named(name: str) -> str | None:
    """The op that a benchmark's name for it means."""
    return _SHORT_OPS.get(plain(name)) or match(name, OPS)


def is_log(text: str) -> bool:
    return '"size(B)"' in text or any(map(_HEADER.search, _lines(text)))


def read_logs(text: str, path: str) -> list[BenchmarkLog]:
    """The runs in a file, in order. Sizes that failed or are 0 are left out."""
    logs = [_from_json(text, path)] if '"size(B)"' in text else _from_text(text, path)
    if not (logs := [log for log in logs if log.timings]):
        raise ScenarioError(f"{path} has no timings. Did the benchmark run to its end?")
    return logs


def _lines(text: str) -> list[str]:
    return [_NOISE.sub(" ", line[:2000]) for line in text.split("\n")]


def _from_text(text: str, path: str) -> list[BenchmarkLog]:
    logs, header = [BenchmarkLog()], list[str]()
    hosts: dict[str, str] = {}
    cells, where = list[str](), ""
    for number, line in enumerate(_lines(text), 1):
        if cells and (rest := _REST_OF_ROW.fullmatch(f" {line}")):
            cells += rest[1].split()  # a debug line broke the row in two
        elif header and (row := _ROW.search(line)):
            _refuse_unfinished(cells, header, where)
            cells, where = row[1].split(), f"{path}:{number}"
        else:
            opens = _RANK.search(line) or re.search(r"nccom-test\s|nThread|test starting", line)
            if logs[-1].timings and (opens or (_TEST.search(line) and "concluded" not in line)):
                logs.append(BenchmarkLog())
                hosts, header = {}, []
            if found := _HEADER.search(line):
                header = found[0].lower().split()
                logs[-1].counts_cores = header[0] == "size(b)"
            _note(logs[-1], line, hosts, f"{path}:{number}")
        # Old versions of nccl-tests leave `redop` empty where an op has none.
        if cells and len(cells) >= len(header) - ("redop" in header and _lacks_redop(cells)):
            _add(logs[-1], _by_header(header, cells), where)
            cells = []
    _refuse_unfinished(cells, header, where)
    return logs


def _lacks_redop(cells: list[str]) -> bool:
    return len(cells) > 3 and not cells[3].isalpha()


def _refuse_unfinished(cells: list[str], header: list[str], where: str) -> None:
    if cells:
        raise ScenarioError(
            f"{where}: the row has {len(cells)} columns, but its header has {len(header)}. "
            "If the benchmark was cut short there, take the line out."
        )


def _by_header(header: list[str], cells: list[str]) -> dict[str, Any]:
    """A row by its columns' names. Of two with one name, the first is the out-of-place run's."""
    if len(cells) < len(header):
        header = [name for name in header if name != "redop"]
    return dict(reversed(list(zip(header, cells, strict=False))))


def _note(log: BenchmarkLog, line: str, hosts: dict[str, str], where: str) -> None:
    """Take in what a command line or a comment says about the run."""
    if rank := _RANK.search(line):
        if int(rank[2] or 0):
            raise ScenarioError(f"{where}: the ranks are split in groups. Run one group at a time.")
        hosts[rank[1]] = rank[3]
        log.ranks, log.nodes = len(hosts), len(set(hosts.values()))
    elif test := _TEST.search(line):
        log.op = _supported(test[1], where)
    elif command := re.search(r"nccom-test\s(.*)", line):
        words = command[1].replace("=", " ").split()
        for flag, value in zip(words, [*words[1:], ""], strict=True):
            if flag in ("-r", "--nworkers") and value.isdecimal():
                log.ranks = int(value)
            elif flag in ("-N", "--nnodes") and value.isdecimal():
                log.nodes = int(value)
            elif flag[0] != "-" and (op_named(flag) or flag in _UNEVEN_OPS):
                log.op = _supported(flag, where)


def _supported(name: str, where: str) -> str:
    if op := op_named(name):
        return op
    raise ScenarioError(f"{where}: {quote(name)} is not simulated. Use one of {', '.join(OPS)}.")


def _from_json(text: str, path: str) -> BenchmarkLog:
    try:
        report = json.loads(text)
    except json.JSONDecodeError as error:
        raise ScenarioError(f"{path}:{error.lineno}: this is not JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        report = None
    results = report.get("results") if isinstance(report, dict) else report
    if not isinstance(results, list):
        raise ScenarioError(f'{path}: a report of nccom-test has a list called "results".')
    log = BenchmarkLog(counts_cores=True)
    for index, entry in enumerate(results):
        if isinstance(entry, dict) and "size(B)" in entry:
            _add(log, {key.lower(): x for key, x in entry.items()}, f"{path}: results.{index}")
    return log


def _add(log: BenchmarkLog, row: dict[str, Any], where: str) -> None:
    def cell(*names: str) -> Any:
        return next((row[name] for name in names if name in row), None)

    cells = {"size": cell("size(b)", "size"), "mean or median time": cell(*_TIME_COLUMNS)}
    size, time = map(_number, cells.values())
    for (what, written), value in zip(cells.items(), (size, time), strict=True):
        if value is None:
            raise ScenarioError(f"{where}: the {what} is {quote(written)}, but must be a number.")
    if size and not time:
        raise ScenarioError(f"{where}: the time is 0. Take the row out.")
    algbw, busbw = (_number(cell(name, f"{name}(gb/s)")) for name in ("algbw", "busbw"))
    if size and time:
        log.timings.append(Timing(where, size, time * 1e-6, algbw or 0, (algbw and busbw) or 0))


def _number(cell: Any) -> float | None:
    """The number from 0 up in a cell. Some locales print a decimal comma."""
    number = read_numeral(str(cell))
    return float(number) if number is not None and 0 <= number < 1e30 else None
