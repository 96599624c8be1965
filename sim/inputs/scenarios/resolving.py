"""Replaces the catalog names and file paths in a scenario with the data that they refer to."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from datetime import time
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from sim.inputs.files.documents import read_document
from sim.inputs.files.tree import STARTS_FROM, Map, Place, Seq, has, merge, place_of, spelt_out
from sim.inputs.scenarios import catalog
from sim.inputs.scenarios.overrides import Override, apply, read_overrides
from sim.inputs.scenarios.starts import with_starts_as_times
from sim.inputs.scenarios.validation import validate
from sim.spec.campaign import Campaign
from sim.spec.cluster import NOT_INHERITED
from sim.spec.errors import Location, ScenarioError
from sim.spec.failures import FailurePreset
from sim.spec.names import plain, quote, suggest
from sim.spec.software import CALIBRATED

MAX_LISTED_JOBS = 200_000
MAX_CHAIN = 32
"""How many files may start from one another, by `extends`, `system` or `base`."""

IMPORT_ADVICE = (
    "If this is another tool's file, such as an NxD config or a launch script, "
    "`ultrasim import FILE` makes a scenario of it."
)

_SUFFIXES = (".yaml", ".yml", ".json")
_FOREIGN_MODEL_KEYS = {"model_type", "architectures", "_class_name", "hidden_size", "n_embd"}


class _FileReader(NamedTuple):
    """A lazily imported function that reads the file named at `path_key` into `data_key`."""

    module: str
    function: str
    path_key: str
    data_key: str


_JOB_LOG = _FileReader("sim.inputs.logs.job_logs", "resolve_job_log", "path", "rows")
_FAULT_LOG = _FileReader("sim.inputs.logs.fault_logs", "resolve_fault_log", "log", "rows")
_TRACE = _FileReader("sim.inputs.traces.recording", "resolve_trace", "path", "recording")


@contextmanager
def _blaming(place: Place | None, *at: str | int) -> Iterator[None]:
    """Prefixes errors raised inside with `place`, or without one, locates them under `at`."""
    try:
        yield
    except ScenarioError as error:
        if place and not error.placed:
            raise ScenarioError(f"{place}: {error}", placed=True) from None
        raise error.under(*at) from None


class Resolver:
    """Reads each file once, so that a loaded scenario can be varied after its files are gone."""

    def __init__(self) -> None:
        self.folder = Path.cwd()
        self._read: dict[Hashable, Any] = {}
        self._open: list[Hashable] = []

    def fork(self) -> "Resolver":
        """A resolver with a copy of this one's cache of files."""
        forked = Resolver()
        forked.folder, forked._read = self.folder, dict(self._read)
        return forked

    def written(self, reference: Any, place: Place | None = None) -> tuple[str, Map]:
        """A scenario's name and content, with its `extends` and `set` applied."""
        with self._opened("scenario", reference, place) as (name, document):
            return name, self.extended(document)

    def extended(self, tree: Map) -> Map:
        """A scenario merged over the one that it `extends`, and then with its `set` applied."""
        own = _without(tree, "aliases", "$schema", "extends", "set")
        if tree.get("extends") is not None:
            with _blaming(place := place_of(tree, "extends"), "extends"):
                own = merge(self.written(tree["extends"], place)[1], own)
        if tree.get("set") is not None:
            with _blaming(place_of(tree, "set"), "set"):
                own = self.overridden(own, read_overrides(tree["set"]))
        return own

    def overridden(self, written: Map, overrides: Iterable[Override]) -> Map:
        return apply(written, overrides, self._inherited)

    def _inherited(self, written: Map, at: Location) -> Any:
        try:
            node: Any = self.scenario(written)
        except ScenarioError:
            return None  # a later override may mend it; if none does, it is reported at the end
        for key in at:
            node = node[key] if has(node, key) else None
        return node

    def scenario(self, written: Map) -> Map:
        """A written scenario with every name and file resolved."""
        tree = Map(written)
        if isinstance(tree.get("cluster"), str):
            tree["cluster"] = spelt_out(tree, "cluster")
        if tree.get("resolved") is True:
            self._resolve(tree, "cluster", lambda cluster, _: self._settled(cluster, tree))
        else:
            self._resolve(tree, "cluster", self._cluster)
        self._resolve(tree, "jobs", self._jobs)
        self._resolve(tree, "campaign", self._campaign)
        _resolve_starts(tree)
        return tree

    def entry(self, kind: str, value: Any, place: Place | None = None) -> Any:
        """A system, chip, model or software profile, given by name, by path or as a mapping."""
        if isinstance(value, str):
            with self._opened(kind, value, place) as (name, document):
                tree = Map(self.entry(kind, document))
            if kind == "system":
                tree["system"] = name
            elif "name" not in document:
                tree["name"] = name
            return tree
        if not isinstance(value, dict):
            return value
        if kind == "model" and value.keys() & _FOREIGN_MODEL_KEYS and not _is_ours(value):
            from sim.inputs.models.huggingface import model_from_config

            first = place_of(value, next(iter(value)))
            return Map(model_from_config(value, first.label if first else "the model"))
        own = _without(value, "aliases")
        start = "system" if kind == "system" and "base" not in own else "base"
        base = Map()
        if (name := own.pop(start, None)) is not None:
            with _blaming(place_of(own, start), start):
                base = self.entry(kind, _reference(kind, name), place_of(own, start))
        return self._system(base, own) if kind == "system" else _laid_over(base, own)

    def _cluster(self, written: Any, place: Place | None) -> Any:
        """A site starts from the cluster, or from its own system and the keys written for all."""
        cluster = self.entry("system", written, place)
        if not (isinstance(cluster, dict) and isinstance(cluster.get("sites"), list)):
            return cluster

        def site(own: Any, _: Place | None) -> Any:
            if not isinstance(own, dict):
                return own
            if own.get("system") is None:
                return self._system(_without(cluster, *NOT_INHERITED), _without(own, "system"))
            shared = _without(written, "system", "base", *NOT_INHERITED)
            found = self.entry("system", merge(shared, own))
            return found if "chips" in own else _without(found, "chips")

        sites = cluster["sites"] = Seq(cluster["sites"])
        with _blaming(place_of(cluster, "sites"), "sites"):
            for index in range(len(sites)):
                self._resolve(sites, index, site)
        if sites and "chips" not in written:
            cluster.pop("chips", None)
        if "chip" not in cluster and has(sites, 0) and has(sites[0], "chip"):
            cluster["chip"] = sites[0]["chip"]
        return cluster

    def _system(self, base: Map, own: Map) -> Map:
        for part in ("chip", "software"):
            given = own.get(part)
            if part in own and not _is_a_change(given):
                base.pop(part, None)
                self._resolve_entry(own, part)
        return _laid_over(base, own)

    def _settled(self, cluster: Any, scenario: Map) -> Any:
        """The cluster of a saved scenario, whose `system` is only a label."""
        if not isinstance(cluster, dict):
            return cluster
        given, saved = place_of(cluster, "system"), place_of(scenario, "resolved")
        if given and given.label != (saved and saved.label):
            raise ScenarioError(
                f"{given}: a saved scenario holds all of its system's figures, so `system` cannot "
                "change. Start from the scenario that it was made from.",
                placed=True,
            )
        return self._system(Map(), Map(cluster))

    def _jobs(self, jobs: Any, place: Place | None) -> Any:
        if not isinstance(jobs, list):
            return jobs
        if len(jobs) > MAX_LISTED_JOBS:
            raise ScenarioError(
                f"a scenario may list {MAX_LISTED_JOBS:,} jobs, and this has {len(jobs):,}. "
                "Give them as a campaign's `job_log` or `arrivals`."
            )
        jobs = Seq(jobs)
        for index in range(len(jobs)):
            self._resolve(jobs, index, self._job)
        return jobs

    def _job(self, job: Any, place: Place | None) -> Any:
        if not isinstance(job, dict):
            return job
        job = Map(job)
        if isinstance(job.get("kind"), str):
            job["kind"] = plain(job["kind"])
        self._resolve_entry(job, "model")
        self._resolve_entry(job, "software")
        return self._filled(job, _TRACE) if job.get("kind") == "trace" else job

    def _campaign(self, campaign: Any, place: Place | None) -> Any:
        if not isinstance(campaign, dict):
            return campaign
        campaign = Map(campaign)
        if isinstance(campaign.get("job_log"), str):
            campaign["job_log"] = spelt_out(campaign, "job_log")
        self._resolve(campaign, "job_log", lambda log, _: self._filled(log, _JOB_LOG))
        self._resolve(campaign, "failures", partial(self._failures, campaign))
        self._resolve(campaign, "start_date", _date)
        return campaign

    def _failures(self, campaign: Map, failures: Any, place: Place | None) -> Any:
        """A preset also gives the campaign the sources of what it assumes."""
        if not isinstance(failures, str):
            return self._filled(failures, _FAULT_LOG)
        with self._opened("failures", failures, place) as (_, preset):
            listed = validate(FailurePreset, _without(preset, "aliases"))
        sources = {
            path if path in Campaign.model_fields else f"failures.*.{path}": source
            for path, source in (preset.get("sources") or {}).items()
            if path not in campaign
        }
        campaign.update(merge({"sources": sources}, campaign))
        kinds = Seq(preset["failures"])
        for index, kind in enumerate(kinds):
            kinds[index] = merge({"source": listed.description}, kind)
        return kinds

    def _filled(self, value: Any, reader: _FileReader) -> Any:
        """A mapping that names another tool's file, with that file's data added."""
        if not (isinstance(value, dict) and reader.path_key in value):
            return value
        value = Map(value)
        with _blaming(place := place_of(value, reader.path_key), reader.path_key):
            path = os.path.normpath(self._path(_reference("file", value[reader.path_key]), place))
            value[reader.path_key] = path
            if (key := (reader, path, place.given_ns if place else 0)) in self._read:
                value.setdefault(reader.data_key, self._read[key])
            value.update(getattr(import_module(reader.module), reader.function)(dict(value)))
        self._read[key] = value.get(reader.data_key)
        return value

    def _resolve_entry(self, parent: Map, key: str) -> None:
        self._resolve(parent, key, lambda value, place: self.entry(key, value, place))

    def _resolve(
        self, parent: Map | Seq, key: Any, resolve: Callable[[Any, Place | None], Any]
    ) -> None:
        if isinstance(parent, list) or parent.get(key) is not None:
            with _blaming(place := place_of(parent, key), key):
                parent[key] = resolve(parent[key], place)

    @contextmanager
    def _opened(self, kind: str, reference: Any, place: Place | None) -> Iterator[tuple[str, Map]]:
        """The name and content of a catalog entry or a file. Refuses a cycle of references."""
        reference = _reference(kind, reference)
        path = self._path(reference, place)
        key = (kind, path, reference, place.given_ns if place else 0)
        if key not in self._read:
            self._read[key] = self._find(kind, reference, path, place)
        identity, name, document = self._read[key]
        if identity in self._open or len(self._open) > MAX_CHAIN:
            raise ScenarioError(
                f"{quote(reference)} leads back to itself, or through more than {MAX_CHAIN} files. "
                "Start from one that stands alone."
            )
        self._open.append(identity)
        try:
            yield name, document
        finally:
            self._open.pop()

    def _find(
        self, kind: str, reference: str, path: Path, place: Place | None
    ) -> tuple[Hashable, str, Map]:
        is_path = reference.lower().endswith(_SUFFIXES) or reference.startswith((".", "/", "~"))
        if not is_path and (name := catalog.find(kind, reference)):
            return (kind, name), name, catalog.document(kind, name)
        if not (is_path or os.path.exists(path)):
            choices = suggest(reference, catalog.entries(kind))
            raise ScenarioError(f"there is no {kind} or file called {quote(reference)}. {choices}")
        label = self._label(reference, place)
        inside = {"model": "config.json", "scenario": "scenario.json"}.get(kind)
        if inside and os.path.isfile(path / inside):
            path, label = path / inside, os.path.join(label, inside)
        if not os.path.exists(path):
            raise ScenarioError(_no_such_file(label, place))
        advice = f"\n{IMPORT_ADVICE}" if kind == "scenario" else ""
        try:
            document = read_document(path, Place(label, None, path.parent), {"campaign": Map()})
        except ScenarioError as error:
            if path.suffix.lower() in _SUFFIXES:  # more likely a scenario with a mistake in it
                raise
            raise ScenarioError(f"{error}{advice}", error.at, error.placed) from None
        if not isinstance(document, Map):
            raise ScenarioError(
                f"{label}:1: a {kind} is a mapping of keys to values, but this file holds "
                f"{quote(document)}.{advice}",
                placed=True,
            )
        stem = path.parent.name if path.name == inside else path.stem.removesuffix(".scenario")
        return os.path.realpath(path), reference if kind == "system" else stem or kind, document

    def _path(self, reference: str, place: Place | None) -> Path:
        if "\0" in reference or len(reference) > 4096:
            raise ScenarioError(f"{quote(reference)} cannot be the name of a file.")
        folder = place.folder if place and place.folder else self.folder
        path = folder / os.path.expanduser(reference)
        unix = folder / reference.replace("\\", "/")
        return unix if "\\" in reference and not os.path.exists(path) else path

    def _label(self, reference: str, place: Place | None) -> str:
        """A file's path for messages: relative to the working folder, if the user's paths were."""
        parent = os.path.dirname(place.label) if place and place.line else ""
        return os.path.normpath(os.path.join(parent, os.path.expanduser(reference)))


def _reference(kind: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ScenarioError(f"give the name or the path of a {kind}, not {quote(value)}.")
    return value.strip()


def _date(value: Any, place: Place | None) -> str:
    from sim.inputs.files.dates import read_moment

    try:
        moment = read_moment(str(value))
    except ValueError as error:
        raise ScenarioError(str(error)) from None
    if moment is None or moment.time() != time():
        raise ScenarioError(f"{quote(value)} is not a day. Write it like 2027-03-01.")
    return moment.date().isoformat()


def _resolve_starts(tree: Map) -> None:
    campaign = tree.get("campaign")
    start_date = campaign.get("start_date") if isinstance(campaign, dict) else None
    for parent, *at in ((tree, "jobs"), (tree, "faults"), (campaign, "campaign", "maintenance")):
        if isinstance(parent, dict) and at[-1] in parent:
            with _blaming(None, *at):
                parent[at[-1]] = with_starts_as_times(parent[at[-1]], start_date)
    if isinstance(cluster := tree.get("cluster"), dict):
        sites = cluster.get("sites")
        owners: dict[Location, Any] = {(): cluster}
        owners |= {("sites", i): x for i, x in enumerate(sites if isinstance(sites, list) else ())}
        for where, owner in owners.items():
            if isinstance(owner, dict) and "deliveries" in owner:
                with _blaming(None, "cluster", *where, "deliveries"):
                    owner["deliveries"] = with_starts_as_times(
                        owner["deliveries"], start_date, "at"
                    )


def _without(mapping: dict[Any, Any], *keys: str) -> Map:
    copy = Map(mapping)
    for key in keys:
        copy.pop(key, None)
    return copy


def _is_a_change(part: Any) -> bool:
    """Whether a system's chip or software only changes some keys of the one that it inherits."""
    if not isinstance(part, dict) or "base" in part:
        return False
    return not str(part.get("name")).endswith(CALIBRATED)


def _is_ours(model: dict[Any, Any]) -> bool:
    return bool(model.keys() & {"layers", "hidden", STARTS_FROM["model"]})


def _no_such_file(label: str, place: Place | None) -> str:
    advice = "Check the path."
    if place and place.line:
        advice = "A relative path starts at the file that holds it."
    return f"there is no file {label}. {advice}"


def _laid_over(base: Map, own: Map) -> Map:
    """`own` merged over `base`, without the sources that `base` gave for what `own` replaces."""
    merged = merge(base, own)
    if isinstance(sources := base.get("sources"), dict):
        kept = {path: source for path, source in sources.items() if not _sets(own, base, str(path))}
        merged["sources"] = merge({"sources": kept}, own)["sources"]
    return merged


def _sets(own: Any, base: Any, path: str) -> bool:
    parts = path.split(".")
    while parts:
        if isinstance(own, list):
            # An override of one item copies the whole list, and what it leaves keeps its place.
            place = _place_in(own, parts)
            return place is None or place != _place_in(base, parts)
        if not isinstance(own, dict):
            return True
        key = parts.pop(0)
        if key not in own:
            return False
        own, base = own[key], base.get(key) if isinstance(base, dict) else None
    return not isinstance(own, dict)


def _place_in(items: Any, parts: list[str]) -> Place | None:
    """Where a key of a named item was written, such as `building.latency` among tiers."""
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict) and item.get("name") == ".".join(parts[:-1]):
            return place_of(item, parts[-1])
    return None
