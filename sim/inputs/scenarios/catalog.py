"""The shipped systems, chips, software profiles, failure presets, models and scenarios."""

from functools import cache
from pathlib import Path
from typing import Any

from sim.inputs.files.documents import read_document
from sim.inputs.files.tree import Place
from sim.spec.names import match, plain

_PACKAGE = Path(__file__).resolve().parents[2]
_FOLDERS = {
    "system": ("topologies/systems", ".yaml"),
    "chip": ("topologies/chips", ".yaml"),
    "software": ("topologies/software", ".yaml"),
    "failures": ("topologies/failures", ".yaml"),
    "model": ("scenarios/models", ".yaml"),
    "scenario": ("scenarios", ".scenario.yaml"),
}
KINDS = tuple(_FOLDERS)


def shipped(relative: str) -> Path:
    """Shipped data, by its path in the repository: in the checkout, or else in the wheel."""
    checkout = (_PACKAGE.parent / "topologies").is_dir() and not (_PACKAGE / "_data").is_dir()
    return (_PACKAGE.parent if checkout else _PACKAGE / "_data") / relative


@cache
def entries(kind: str) -> dict[str, Path]:
    """The file of each entry of a kind, by name."""
    folder, suffix = _FOLDERS[kind]
    paths = {path.name.removesuffix(suffix): path for path in shipped(folder).glob(f"*{suffix}")}
    return dict(sorted(paths.items()))


@cache
def document(kind: str, name: str) -> Any:
    """An entry's parsed file. It is cached, so callers must not change it."""
    path = entries(kind)[name]
    label = f"{_FOLDERS[kind][0]}/{path.name}"
    return read_document(path, Place(label, None, path.parent, shipped=kind != "scenario"))


def aliases(kind: str, name: str) -> list[str]:
    return [str(alias) for alias in document(kind, name).get("aliases", ())]


def find(kind: str, name: str) -> str | None:
    """The entry that a name or an alias means, however it is spelt."""
    return match(name, entries(kind)) or next(
        (entry for entry in entries(kind) if plain(name) in map(plain, aliases(kind, entry))), None
    )
