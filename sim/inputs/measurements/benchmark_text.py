"""What nccl-tests and nccom-test print, amid launchers' prefixes and other programs' lines.

Each table of times starts at its header. The lines between one table and the next header say what
the next run is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sim.inputs.files.text import COLOUR_CODE
from sim.inputs.measurements.benchmark import NCCL_TEST, BenchmarkLog, op_named

_MPI_TAG = r"\[[^\[\]\s]*,[^\[\]\s]*\]<std(?:out|err)>:"
_DEBUG = re.compile(r"(?:[A-Za-z][\w.-]*:\d+:\d+ \[\d+\] \S*? ?)?NCCL (?:INFO|WARN).*")
_HEADER = re.compile(r"\bsize(?:\(B\))?\s+count\b.*\b(?:cpu)?time\b.*", re.IGNORECASE)
_AFTER_COLUMNS = re.compile(r"(.*(?:#wrong|error)).*")
_REST_OF_ROW = re.compile(r"\s*(?:\S+:)?((?:\s+(?:[-+.\deE]+|N/A))+)\s*")
_RANK = re.compile(r"\bRank\s+(\d{1,9})\s+(?:Group\s+(\d+)\s+)?Pid\s+\d+\s+on\s+(\S+)")
_BANNER = re.compile(r"nThread \d|test starting")
_MENTIONS = {
    r"test starting: *(?:\S*/)?{}": 3,
    r"\b(?:Compiling|Linking|nvcc)\b.*{}": 0,
    r"{}(?!\S)": 2,
    r"{}": 1,
}
"""How far to trust a line that names a test: its own banner, a build, a command, or a path."""
_NCCOM = re.compile(r"nccom-test\s(.*)")
_NCCOM_COUNT = re.compile(r"(?<!\S)(-r|--nworkers|-N|--nnodes)[ =]*(\d{1,9})(?!\S)")
_UNEVEN_OPS = ("alltoallv", "allgv")
_LNC = re.compile(
    r"(?:NEURON_LOGICAL_NC_CONFIG|NEURON_RT_VIRTUAL_CORE_SIZE)[\"']?[=: ]+[\"']?([12])\b"
)


def has_table(text: str) -> bool:
    return any(_HEADER.search(line) for _, line in _lines(text))


def read_tables(text: str, path: str) -> list[BenchmarkLog]:
    """The runs in a benchmark's output, in order."""
    logs, preamble = list[BenchmarkLog](), _Preamble()
    table: _TimesTable | None = None
    for number, line in _lines(text):
        where = f"{path}:{number}"
        if header := _HEADER.search(line):
            if table:
                table.end_row()
            if preamble.starts_a_run or not logs:
                logs.append(preamble.finished())
                preamble = _Preamble(exported_lnc=preamble.exported_lnc)
            columns = _AFTER_COLUMNS.sub(r"\1", header[0].lower())
            table = _TimesTable(logs[-1], columns.split())
        elif not (table and table.take(line, where)):
            if logs and "test concluded" in line and (test := NCCL_TEST.search(line)):
                logs[-1].name_op(test[1], where)
            else:
                preamble.take(line, where)
    if table:
        table.end_row()
    return logs


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number, less mpirun's tags, colours and NCCL's debug messages.

    A shell command that is continued with a backslash comes as one line.
    """
    tag = re.compile(_MPI_TAG + " ?" * (">: #" in text))  # Open MPI 5 ends its tag with a space
    held = ""
    for number, line in enumerate(text.split("\n"), start=1):
        # mpirun tags each piece of output, so a tag after the first may fall inside a word.
        line = tag.sub("", tag.sub(" ", COLOUR_CODE.sub("", line[:2000]), count=1))
        line = held + (_DEBUG.sub(" ", line) if "NCCL" in line else line)
        held = (
            line.rstrip()[:-1] if "nccom-test" in line[:2000] and line.rstrip()[-1:] == "\\" else ""
        )
        if not held:
            yield number, line


@dataclass
class _Preamble:
    """What the lines before a table say about its run."""

    log: BenchmarkLog = field(default_factory=BenchmarkLog)
    starts_a_run: bool = False
    """If not, the table continues the last run, as nccom-test's tables for each stream do."""
    exported_lnc: int | None = None
    """From the environment. It holds for later runs too, unless a command sets its own."""
    hosts: dict[int, str] = field(default_factory=dict)
    groups: set[str] = field(default_factory=set)
    ranks_where: str = ""
    trust: int = 1
    """That of the line that named the op, as in `_MENTIONS`."""

    def take(self, line: str, where: str) -> None:
        if _BANNER.search(line):  # an earlier run may have failed before its table
            self.starts_a_run, self.hosts, self.groups = True, {}, set()
        if rank := _RANK.search(line):
            self.starts_a_run, self.ranks_where = True, where
            self.hosts[int(rank[1])] = rank[3]
            self.groups.add(rank[2] or "0")
        elif command := _NCCOM.search(line):
            self._take_command(command[1], where)
            if lnc := _LNC.search(line):
                self.log.lnc = int(lnc[1])
                self.exported_lnc = self.log.lnc if "export" in line else self.exported_lnc
        elif (lnc := _LNC.search(line)) and not line.lstrip().startswith("#"):
            self.exported_lnc = int(lnc[1])
        elif NCCL_TEST.search(line):
            self._take_mention(line, where)

    def finished(self) -> BenchmarkLog:
        self.log.lnc = self.log.lnc or self.exported_lnc
        self.log.place_ranks(self.hosts, len(self.groups), self.ranks_where)
        return self.log

    def _take_command(self, arguments: str, where: str) -> None:
        ops = [x for x in arguments.split() if x[0] != "-" and (op_named(x) or x in _UNEVEN_OPS)]
        counts = {flag: int(count) for flag, count in _NCCOM_COUNT.findall(arguments)}
        self.starts_a_run = True
        if ops or counts:  # and not some other line that has the program's name
            ranks = counts.get("-r", counts.get("--nworkers"))
            self.log = BenchmarkLog(ranks=ranks, nodes=counts.get("-N", counts.get("--nnodes")))
        if ops:
            self.log.name_op(ops[-1], where)
            self.trust = max(_MENTIONS.values())

    def _take_mention(self, line: str, where: str) -> None:
        for pattern, trust in _MENTIONS.items():
            if names := set(re.findall(pattern.format(NCCL_TEST.pattern), line)):
                if trust >= self.trust and len(names) == 1:  # a list of the tests names no run
                    self.starts_a_run, self.trust = True, trust
                    self.log.name_op(names.pop(), where)
                return


class _TimesTable:
    """Gathers the rows below one header. A debug message may break a row over several lines."""

    def __init__(self, log: BenchmarkLog, header: list[str]) -> None:
        self.log, self.header = log, header
        log.counts_cores = header[0] == "size(b)"
        sizes = header.index("type") if "type" in header else 2
        self.start = re.compile(rf"(?:^|[\s:\]])((?:\d+\s+){{{sizes}}}[A-Za-z]+\w*(?:\s.*|$))")
        self.cells: list[str] = []
        self.where = ""

    def take(self, line: str, where: str) -> bool:
        """Read a line if it is a row or the rest of one, and say whether it was."""
        if self.cells and (rest := _REST_OF_ROW.fullmatch(f" {line}")):
            self.cells += rest[1].split()
        elif not _RANK.search(line) and (row := self.start.search(line)):
            self.end_row()
            self.cells, self.where = row[1].split(), where
        else:
            return False
        if len(self.cells) >= len(self._columns()):
            self.end_row()
        return True

    def end_row(self) -> None:
        columns = self._columns()
        if len(self.cells) >= len(columns):
            # Of two columns with one name, the first is the out-of-place run's.
            row = reversed(list(zip(columns, self.cells, strict=False)))
            self.log.add_row(dict(row), self.where)
        elif self.cells:
            self.log.left_out.append(
                f"{self.where}: the row has {len(self.cells)} columns, but its header has "
                f"{len(columns)}."
            )
        self.cells = []

    def _columns(self) -> list[str]:
        """The header. Old versions of nccl-tests leave `redop` empty where an op has none."""
        lacks_redop = len(self.cells) > 3 and not self.cells[3].isalpha()
        return [name for name in self.header if name != "redop" or not lacks_redop]
