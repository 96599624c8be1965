"""Sorts the settings that an import did not read into the harmless and the not understood."""

from functools import cache
from pathlib import Path
from typing import Any

from sim.inputs.files.documents import read_document
from sim.inputs.importers.draft import ImportDraft, ToolSettings
from sim.inputs.models.config import matches
from sim.spec.errors import ScenarioError

_UNSET = ("none", "null", "")
_OFF = (*_UNSET, "false", "0")


@cache
def _known(tool: str) -> Any:
    return read_document(Path(__file__).with_name("known.yaml"))[tool]


def _matches(name: str, patterns: str) -> bool:
    return matches(name.removeprefix("--"), patterns)


def _plain(value: object) -> str:
    """One spelling for `1`, `1.0` and `['1']`, as files and logs differ in that."""
    return str(value).strip("[]'").lower().removesuffix(".0")


def is_harmless(tool: str, name: str) -> bool:
    known = _known(tool)
    return _matches(name, known["harmless"]) or name.removeprefix("--") in known["hints"]


def report_unread(
    tool: str, settings: ToolSettings, draft: ImportDraft, lists_all: bool = False
) -> list[str]:
    """Adds to the draft what is not understood, and returns the harmless names.

    `lists_all` is for a log, which has every option: there, one that is off was not chosen.
    """
    known, harmless = _known(tool), []
    for name in settings.unasked():
        if hint := known["hints"].get(name.removeprefix("--")):
            draft.ignored.append(f"{settings.written(name)}. {hint}")
        elif is_harmless(tool, name) or _has_usual_value(known, settings, name, lists_all):
            harmless.append(settings.written(name))
        else:
            draft.not_understood.append(settings.cite(name))
    return harmless


def _has_usual_value(known: Any, settings: ToolSettings, name: str, lists_all: bool) -> bool:
    try:
        value = _plain(settings.get(name))
    except ScenarioError:
        return False
    if lists_all and _matches(name, known["inert"]):
        return True
    for usual, patterns in known["usual"]:
        if _matches(name, patterns):
            return value in (*_UNSET, *map(_plain, usual if isinstance(usual, list) else [usual]))
    return lists_all and value in _OFF
