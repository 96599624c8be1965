"""An import's output, and the other tool's settings that it is made from."""

import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim.inputs.files.documents import to_yaml
from sim.spec.errors import ScenarioError
from sim.spec.names import match, quote
from sim.spec.units import parse_count, parse_number

_SWITCHES = {"true": True, "yes": True, "on": True, "1": True}
_SWITCHES |= {"false": False, "no": False, "off": False, "0": False}


class ImportOptions(NamedTuple):
    """The options of `ultrasim import`."""

    system: str | None = None
    model: str | None = None
    chips: int | None = None
    partial: bool = False


@dataclass
class ImportDraft:
    """A scenario or a cluster, with the comments that are printed above it."""

    origin: str
    """What kind of file it was."""
    keys: dict[str, Any] = field(default_factory=dict)
    not_understood: list[str] = field(default_factory=list)
    """Settings that may change the answer, and that the keys do not reflect."""
    warnings: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    """For a cluster, which machines its nodes are."""

    def as_yaml(self, title: str) -> str:
        lines = _comment(title, "# ")
        lists = {"Not understood": self.not_understood, "Warning": self.warnings}
        lists |= {"Assumed": self.assumed, "Ignored": self.ignored, "Nodes": self.nodes}
        for heading, items in lists.items():
            lines += ["#", f"# {heading}:"] * bool(items)
            lines += [line for item in dict.fromkeys(items) for line in _comment(item, "#  - ")]
        return "\n".join([*lines, to_yaml(self.keys).rstrip()])


def _comment(text: str, lead: str) -> list[str]:
    """Wraps text as YAML comments. Control characters go, so that it cannot start a new key."""
    shown = "".join(c if c.isprintable() else " " for c in text)
    return textwrap.TextWrapper(100, lead, "#".ljust(len(lead)), break_on_hyphens=False).wrap(shown)


class ToolSettings:
    """Another tool's settings by name. It remembers which were asked for."""

    def __init__(
        self,
        where: str,
        lines: dict[str, int | None],
        value: Callable[[str], Any],
        spellings: dict[str, str] | None = None,
    ) -> None:
        """`lines` has every name. `value` gives one's value, or raises a ValueError."""
        self.where, self._lines, self._value = where, lines, value
        self._spellings = spellings or {}
        self._asked: set[str] = set()

    def __contains__(self, key: str) -> bool:
        return key in self._lines

    def present(self, *keys: str) -> bool:
        """Whether any is there, whatever its value."""
        self._asked.update(keys)
        return any(key in self for key in keys)

    def written(self, key: str) -> str:
        """The name as the file spells it."""
        return self._spellings.get(key, key)

    def cite(self, key: str) -> str:
        line = self._lines.get(key)
        return self.written(key) + (f" (line {line})" if line else "")

    def bad(self, key: str, problem: str) -> ScenarioError:
        line = self._lines.get(key)
        return ScenarioError(
            f"{self.where}{f':{line}' if line else ''}: {self.written(key)}: {problem}"
        )

    def get(self, key: str) -> Any:
        self._asked.add(key)
        try:
            value = self._value(key) if key in self else None
        except ValueError as error:
            raise self.bad(key, str(error)) from None
        return None if value in ("None", "null") else value

    def count(self, key: str) -> int | None:
        number: int | None = self._parsed(key, parse_count)
        return number

    def number(self, key: str) -> float | None:
        number: float | None = self._parsed(key, parse_number)
        return number

    def _parsed(self, key: str, parse: Callable[[object], float]) -> Any:
        if (value := self.get(key)) is None:
            return None
        try:
            if (number := parse(value)) <= 0:
                raise ValueError(f"{quote(value)} must be above 0.")
        except ValueError as error:
            raise self.bad(key, str(error)) from None
        return number

    def switch(self, key: str, default: bool = False) -> bool:
        if (value := self.get(key)) is None:
            return default
        if str(value).lower() not in _SWITCHES:
            raise self.bad(key, f"{quote(value)} is neither true nor false.")
        return _SWITCHES[str(value).lower()]

    def word(self, key: str, choices: Iterable[str]) -> str | None:
        if (value := self.get(key)) is None:
            return None
        if (word := match(str(value), choices)) is None:
            raise self.bad(key, f"{quote(value)} is not known. Use one of {', '.join(choices)}.")
        return word

    def require(self, *keys: str, remedy: str = "Add them.") -> list[int]:
        """These counts, or a refusal that names all that are missing."""
        counts = {key: self.count(key) for key in keys}
        if missing := [key for key, count in counts.items() if count is None]:
            raise ScenarioError(f"{self.where} lacks {', '.join(missing)}. {remedy}")
        return [count for count in counts.values() if count]

    def unasked(self) -> list[str]:
        return [key for key in self._lines if key not in self._asked]


def given(keys: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """`keys` without those that are None or equal to their entry in `defaults`."""
    return {key: x for key, x in keys.items() if x is not None and x != defaults.get(key)}
