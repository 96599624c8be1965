"""The options in a command line, a launch script or a log, read without running anything.

Plain variables and integer arithmetic are worked out. What depends on a command, on the
environment or on a branch stays unknown, and is refused only if it is needed.
"""

import ast
import operator
import re
from collections.abc import Callable
from contextlib import suppress

from sim.inputs.importers.draft import Settings

_UNKNOWN = "\0"
_LONGEST = 400
_WORD = re.compile(
    r"(?:\$\(\((?:[^()\n]|\([^()\n]{0,80}\)){0,80}\)\)|\$\([^)\n]{0,400}\)|`[^`\n]{0,400}`"
    r"|\$\{(?:[^{}\n]|\{\w{0,80}\}){0,200}\}|[^\s;()&|])+"
)
_OPTION = re.compile(r"(--[a-zA-Z][\w-]*)(?:=(.*))?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=(.*)")
_LOGGED = re.compile(r"(?:^|[ :])([a-z]\w{0,80}) \.{3,} (.*)")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}
_NESTING = {"if": 1, "case": 1, "for": 1, "while": 1, "fi": -1, "esac": -1, "done": -1}


def option_name(name: str) -> str:
    return "--" + name.lstrip("-").replace("_", "-").lower()


class Script:
    """An option with no value of its own has the value `true`."""

    def __init__(self, text: str, where: str) -> None:
        self.branching: set[str] = set()
        """The options that stand in a branch."""
        self.defaulted: set[str] = set()
        """The variables whose defaults were taken."""
        self._variables: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._lines: dict[str, int | None] = {}
        self._depth = 0
        self._open: str | None = None
        """The option that the next word is the value of."""
        self._before: str | None = None
        lines = list(enumerate(text.split("\n"), 1))
        logged = [(number, found) for number, line in lines if (found := _LOGGED.search(line))]
        self.is_log = any(found[1] == "num_layers" for _, found in logged)
        for number, found in logged if self.is_log else ():
            self._values[option_name(found[1])] = found[2].strip()
            self._lines[option_name(found[1])] = number
        for number, line in () if self.is_log else lines:
            self._read(number, line)
        self.settings = Settings(where, self._lines, self._value)

    def _value(self, name: str) -> str:
        if _UNKNOWN in self._values[name]:
            raise ValueError(
                "its value depends on a command, a branch or a variable that the file does not "
                "set, and nothing is run. Write the value itself, or import the job's log."
            )
        return self._values[name]

    def _read(self, number: int, line: str) -> None:
        line = re.sub(
            r"^\s*#SBATCH\s+(?:-N ?(\d+))?", lambda x: f"--nodes {x[1]}" * bool(x[1]), line
        )
        line = re.split(r"(?:^|\s)#", line, maxsplit=1)[0]
        line = re.sub(r"""["'“”\\]|,(?=\s|$)""", "", line).replace("—", "--").replace("–", "--")
        for found in _WORD.finditer(line):
            word = found[0]
            if word in _NESTING and line[: found.start()].rstrip()[-1:] in ("", ";"):
                self._depth, self._open = max(self._depth + _NESTING[word], 0), None
                continue
            if assigned := _ASSIGNMENT.fullmatch(word):
                name, word, self._open = assigned[1], assigned[2], None
                self._assign(name, "" if word.startswith("--") else self._expanded(word))
            if option := _OPTION.fullmatch(word):
                name = self._open = option_name(option[1])
                self._before = self._values.get(name)
                self._values[name], self._lines[name] = "true", number
                self.branching |= {name} if self._depth else set()
                word = option[2] or ""
            if (value := self._expanded(word)) and self._open and word != "-":
                differs = self._open in self.branching and self._before not in (None, value)
                self._values[self._open], self._open = _UNKNOWN if differs else value, None

    def _assign(self, name: str, value: str) -> None:
        differs = self._depth and self._variables.get(name, value) != value
        self._variables[name] = _UNKNOWN if differs else value

    def _expanded(self, word: str) -> str:
        if len(word) > _LONGEST:
            return _UNKNOWN
        word = re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda x: self._variable(x[1] or x[2]), word)
        word = re.sub(r"\$\{(\w+):?([-=])([^{}]*)\}", self._default, word)
        word = re.sub(r"\$\(\((.*)\)\)", lambda x: self._arithmetic(x[1]), word)
        return _UNKNOWN if len(word) > _LONGEST or re.search("[$`]", word) else word

    def _variable(self, name: str) -> str:
        return self._variables.get(name, _UNKNOWN)

    def _default(self, found: re.Match[str]) -> str:
        name, kind, default = found.groups()
        if self._variables.get(name):
            return self._variables[name]
        self.defaulted.add(name)
        if kind == "=":
            self._assign(name, default)
        return str(default)

    def _arithmetic(self, text: str) -> str:
        def value(node: ast.expr) -> int:
            if isinstance(node, ast.BinOp):
                return _OPERATORS[type(node.op)](value(node.left), value(node.right))
            return int(self._variable(node.id) if isinstance(node, ast.Name) else ast.unparse(node))

        with suppress(ValueError, KeyError, SyntaxError, ZeroDivisionError, RecursionError):
            if re.fullmatch(r"[\w\s()*/+-]{1,120}", text):
                return str(value(ast.parse(text.strip(), mode="eval").body))
        return _UNKNOWN
