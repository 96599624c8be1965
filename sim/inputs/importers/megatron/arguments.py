"""Megatron-LM's arguments, from a launch script, a YAML file or a job's log."""

import ast
import re
from pathlib import Path
from typing import Any

from sim.inputs.files.documents import read_document
from sim.inputs.files.tree import place_of
from sim.inputs.importers.draft import ToolSettings
from sim.inputs.importers.shell.launch import LaunchCommand, option_name, read_launch
from sim.inputs.importers.shell.values import Token
from sim.spec.errors import ScenarioError
from sim.spec.model import MAX_LAYERS
from sim.spec.names import quote

_OPTION_SIGN = re.compile(
    r"(?:--|[–—])(?:num.layers|hidden.size|tensor.model.parallel.size|seq.length|micro.batch.size)\b"
)
_LOG_SIGN = re.compile(r"\bnum_layers \.{3}")
_YAML_SIGN = re.compile(
    r"""(?m)(?:^|[{,])[ \t]{0,40}["']?(?:--(?:num.layers|hidden.size)|micro_batch_size)["']? ?:\s"""
)
_LOGGED = re.compile(r"(?:^|(?<=[ :\t]))([a-z]\w{0,80}) \.{3,} (.*)")
_LOG_START = re.compile(r"--- arguments ---")
_LOG_END = re.compile(r"--- end of arguments ---")
_OFF = ("false", "none", "null", "no", "off", "0", "0.0")


def is_megatron(text: str) -> bool:
    return any(sign.search(text) for sign in (_OPTION_SIGN, _LOG_SIGN, _YAML_SIGN))


class MegatronArguments(ToolSettings):
    """Options by their names on the command line. Logs use argparse's names, which may differ."""

    def __init__(self, text: str, path: Path) -> None:
        self.lists_all = bool(_LOG_SIGN.search(text))
        """Whether the file has every option, also those that were left at their defaults."""
        if self.lists_all:
            self.launch = _from_log(text)
        elif _YAML_SIGN.search(text) and not re.search(
            r"--(num.layers|hidden.size)[ =]+[\w$]", text
        ):
            self.launch = _from_yaml(path)
            self.lists_all = not any(x.startswith("--") for x in self.launch.spellings.values())
        else:
            self.launch = read_launch(text, str(path), _OPTION_SIGN)
        lines: dict[str, int | None] = {name: x.line for name, x in self.launch.options.items()}
        super().__init__(str(path), lines, self._certain_value, self.launch.spellings)

    def _certain_value(self, name: str) -> str:
        value = self.launch.options[name]
        if value.doubt:
            raise ValueError(
                f"its value depends on {value.doubt}, and nothing is run. Write the value itself, "
                "or import the job's log."
            )
        return value.text

    def on(self, *names: str) -> bool:
        """Whether any of these switches is on."""
        self.present(*names)
        given = [self.launch.options[name] for name in names if name in self]
        for value in given:
            if value.text.startswith("$"):  # a switch takes no value, so this is something else
                self.launch.unread.append(f"{value.text} (line {value.line})")
        return any(value.text.lower() not in _OFF for value in given)

    def off(self, name: str, logged_as: str) -> bool:
        """Whether `name` is given, which switches off what a log lists as `logged_as`."""
        return self.on(name) | (logged_as in self and not self.on(logged_as))

    def first_count(self, *names: str) -> int | None:
        """The first of several options that mean the same."""
        return next(filter(None, [self.count(name) for name in names]), None)

    def require(self, *keys: str, remedy: str = "Add them.") -> list[int]:
        for key in keys:
            if value := self.launch.conditional.get(key):
                raise ScenarioError(
                    f"{self.where}:{value.line}: {key} depends on {value.doubt}, and nothing is "
                    "run. Take it out of the branch, or import the job's log."
                )
        if unread := ", ".join(self.launch.unread[:5]):
            remedy += f" They may be in {unread}, which cannot be read; the job's log has them all."
        return super().require(*keys, remedy=remedy)

    def pattern(self, name: str, layers: int) -> int | list[bool] | None:
        """A period, or a Python expression such as `[0]*3+[1]*58` with a 0 or 1 for each layer."""
        if (text := self.get(name)) is None:
            return None
        try:
            value = _list_expression(ast.parse(text[:100_000].strip(), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            value = 0
        if isinstance(value, list) and len(value) != layers:
            raise self.bad(name, f"it lists {len(value)} layers, but the model has {layers}.")
        if not value:
            problem = "is not understood. Give a number, or a list like [0]*3+[1]*58."
            raise self.bad(name, f"{quote(text)} {problem}")
        return value


def _list_expression(node: ast.expr) -> int | list[bool]:
    """Megatron passes the text to `eval`. Here only lists, `+` and `*` are worked out."""
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.List(items) if all(ast.unparse(item) in ("0", "1") for item in items):
            return [ast.unparse(item) == "1" for item in items]
        case ast.BinOp(left, operation, right):
            match _list_expression(left), operation, _list_expression(right):
                case list(first), ast.Add(), list(second):
                    return first + second
                case (list(part), ast.Mult(), int(times)) | (int(times), ast.Mult(), list(part)):
                    if max(len(part), 1) * times <= MAX_LAYERS:
                        return part * times
    raise ValueError


def _from_log(text: str) -> LaunchCommand:
    """The table of arguments that Megatron prints when it starts.

    DeepSpeed and others print tables of the same form, with some of the same names. Megatron's is
    told apart by its rules, if they are there, and by the prefix of its lines.
    """
    tables: list[list[tuple[str, str, Token]]] = [[]]
    for number, line in enumerate(text.split("\n"), 1):
        if _LOG_START.search(line) or _LOG_END.search(line):
            tables.append([])
        elif " ..." in line and (found := _LOGGED.search(line)):
            prefix = re.sub(r"[\d\s]+", "", line[: found.start()])
            tables[-1].append((prefix, found[1], Token(found[2].strip(), number)))
    runs = [table for table in tables if any(name == "num_layers" for _, name, _ in table)]
    launch = LaunchCommand()
    if len({tuple((name, value.text) for _, name, value in run) for run in runs}) > 1:
        launch.assumed.append(f"Of the {len(runs)} runs in the log, the last is the job.")
    for run in runs[-1:]:
        own = next(prefix for prefix, name, _ in run if name == "num_layers")
        for prefix, name, value in run:
            if prefix == own and option_name(name) not in launch.options:
                launch.options[option_name(name)] = value
                launch.spellings[option_name(name)] = name
    return launch


def _from_yaml(path: Path) -> LaunchCommand:
    """Keys such as `--num-layers` or `num_layers`, in any sections."""
    launch, document = LaunchCommand(), read_document(path)
    if isinstance(document, dict) and "trainer" in document:
        raise ScenarioError(
            f"{path} has a `trainer`, as NeMo's configurations do, and those are not read. A NxD "
            "Training configuration needs its `distributed_strategy`."
        )
    sections: list[Any] = [document]
    for section in sections:
        sections += section if isinstance(section, list) else []
        for key, value in section.items() if isinstance(section, dict) else ():
            name, place = option_name(key), place_of(section, key)
            if isinstance(value, dict) or (isinstance(value, list) and not _is_flat(value)):
                sections += [] if key == "ENV_VARS" else [value]
                continue
            text = "true" if value is None and key.startswith("--") else str(value)
            doubt = f"{text[:60]}, which the file does not set" * ("$" in text)
            earlier = launch.options.get(name)
            if earlier and earlier.text not in ("None", text):
                doubt = f"which section counts: line {earlier.line} has another value"
            if not (earlier and value is None):
                launch.options[name] = Token(text, (place and place.line) or 0, doubt)
                launch.spellings[name] = key
    return launch


def _is_flat(items: list[Any]) -> bool:
    return not any(isinstance(item, dict) for item in items)
