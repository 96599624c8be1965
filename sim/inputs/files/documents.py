"""YAML and JSON, read into mappings and lists that record the line of each item.

Only the parser's events are used. Scalars follow YAML 1.2, so `1e9` is a number and `no` is text;
tags are refused, so nothing in a file is ever run.
"""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from sim.inputs.files.text import read_text
from sim.inputs.files.tree import MAX_DEPTH, MAX_VALUES, Map, Place, Seq, place_of
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

MAX_DOCUMENT_BYTES = 32 << 20

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]{0,29})")
_REAL = re.compile(r"[-+]?(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_SURROGATES = re.compile(r"(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)
_JSON_COMMENT = re.compile(r"^[ \t]*//.*", re.MULTILINE)
_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq"))}
_PARSER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


class _SpeltFloat(float):
    """A number that keeps its spelling, in case it is a name (`1.10`) or a count (`16.000`)."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text if isinstance(text, str) else repr(text)
        return number

    def __str__(self) -> str:
        return self.text


class _Anchored(NamedTuple):
    """A YAML anchor's value, with the size and depth that each alias of it adds."""

    value: Any
    size: int
    height: int


def read_document(
    path: str | Path, place: Place | None = None, blank: Mapping[str, Any] | None = None
) -> Any:
    """The data in a YAML or JSON file. `blank` has values for top-level keys left empty."""
    place = place or Place(str(path), folder=Path(path).absolute().parent)
    return parse_document(read_text(path, MAX_DOCUMENT_BYTES), place, blank)


def parse_document(text: str, place: Place, blank: Mapping[str, Any] | None = None) -> Any:
    if text.lstrip().startswith("```"):  # pasted from a page, with its fence
        text = _FENCE.sub("", text)
    if text.lstrip().startswith(("{", "[", "//")):  # JSON has comments and escapes of its own
        text = _SURROGATES.sub(lambda pair: json.loads(f'"{pair[0]}"'), text.strip("\t"))
        text = _JSON_COMMENT.sub("", text)
    try:
        return _TreeBuilder(iter(_PARSER(text).get_event, None), place, blank or {}).document()
    except yaml.MarkedYAMLError as error:
        raise ScenarioError(_syntax_error(error, text, place), placed=True) from None
    except (yaml.YAMLError, UnicodeError):
        odd = next((c for c in text if not c.isprintable() and c not in "\n\t"), "")
        line = text.count("\n", 0, text.find(odd)) + 1
        message = f"{place.label}:{line}: the character {odd!a} is not allowed. Remove it."
        raise ScenarioError(message, placed=True) from None


def to_yaml(data: Any) -> str:
    """Plain data as YAML that `read_document` reads back the same."""
    plain = json.loads(json.dumps(data))
    return yaml.dump(
        plain,
        Dumper=_Dumper,
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
        width=100,
    )


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if isinstance(_scalar(text), str) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def _scalar(text: str) -> Any:
    if len(text) < 6 and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text[0].isalpha():
        return text
    if _WHOLE.fullmatch(text):
        return int(text)
    return _SpeltFloat(text) if len(text) < 100 and _REAL.fullmatch(text) else text


def _syntax_error(error: yaml.MarkedYAMLError, text: str, place: Place) -> str:
    lines = text.rstrip().split("\n")
    line = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    opened = error.context_mark.line if error.context_mark else line
    context = f" ({error.context}, from line {opened + 1})" if opened < line else ""
    advice = "Check the indentation, colons, quotes and brackets."
    if "\t" in lines[line]:
        advice = "YAML does not allow tabs here: use spaces."
    where = place._replace(line=line + 1 if place.folder else None)
    return f"{where}: not valid YAML or JSON: {error.problem}{context}. {advice}"


class _TreeBuilder:
    """Turns a parser's events into a tree, within the limits on size and depth."""

    def __init__(self, events: Iterator[Any], place: Place, blank: Mapping[str, Any]) -> None:
        self.events = events
        self.place = self.origin = place
        self.blank = blank
        self.anchors: dict[str, _Anchored] = {}
        self.size = 0
        self.deepest = 0

    def document(self) -> Any:
        found = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.node(next(self.events), 0)
                if found is not None and value is not None:
                    raise self.error(event, "a second document starts here. Keep one in a file.")
                found = found if value is None else value
        return found

    def node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(event, f"no anchor {quote(event.anchor)} is complete before here.")
            anchored = self.anchors[event.anchor]
            self.grow(event, anchored.size, depth + anchored.height)
            return anchored.value
        if event.tag not in _TAGS:
            raise self.error(event, f"the tag {quote(event.tag)} is not allowed. Remove it.")
        size, deepest, self.deepest = self.size, self.deepest, 0
        self.grow(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _scalar(event.value)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self.mapping(depth + 1)
        else:
            value = self.sequence(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(value, self.size - size, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return value

    def sequence(self, depth: int) -> Seq:
        items = Seq()
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.places[len(items)] = self.at(event)
            items.append(self.node(event, depth))
        return items

    def mapping(self, depth: int) -> Map:
        items = Map()
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "a key must be plain text. Check the braces and colons.")
            key, place = event.value, self.at(event)
            if key in items:
                first = items.places[key]
                raise self.error(event, f"{quote(key)} is also given at {first}. Keep one.")
            value = self.node(start := next(self.events), depth)
            if depth == 1 and getattr(start, "value", None) == "":
                value = self.blank.get(key, value)
            items.put(key, value, place)
        if "<<" in items:
            merged = items.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise self.error(event, "`<<` merges mappings only.")
                for key in other:
                    if key not in items:
                        items.put(key, other[key], place_of(other, key))
        return items

    def grow(self, event: Any, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise self.error(event, f"nested more than {MAX_DEPTH} deep. Check the brackets.")
        if self.size > MAX_VALUES:
            raise self.error(
                event,
                f"more than {MAX_VALUES:,} values, with aliases written out. "
                "Give many jobs as a `job_log`.",
            )

    def at(self, event: Any) -> Place:
        line = event.start_mark.line + 1
        if self.origin.folder and line != self.place.line:
            self.place = Place(self.origin.label, line, self.origin.folder, self.origin.shipped)
        return self.place

    def error(self, event: Any, message: str) -> ScenarioError:
        return ScenarioError(f"{self.at(event)}: {message}", placed=True)
