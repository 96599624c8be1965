"""Gives the jobs of a replay their chips."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from sim.fabric.arrays import NO_INTS, Bools, Ints, members
from sim.fabric.fleet import Fleet
from sim.fabric.numbering import SiteSpan
from sim.fabric.placement import FreeChips, share_out
from sim.fabric.topology import Fabric
from sim.spec.errors import ScenarioError
from sim.spec.inference import InferenceJob
from sim.spec.jobs import Job, TransferJob
from sim.spec.names import quote
from sim.spec.streams import stream
from sim.spec.training import Parallel, TrainingJob
from sim.workloads.layout import lay_out
from sim.workloads.training.dispatch import expert_bundle

_ONE_KIND = "Only `islands` span unlike sites. Give a training job those, or `sites` that are alike"
SiteNames = tuple[str, ...]
"""None stand for all."""


@contextmanager
def errors_under_job(index: int) -> Iterator[None]:
    """Point errors at this job in the scenario, unless they lie with the cluster."""
    try:
        yield
    except ScenarioError as error:
        raise error if error.at[:1] == ("cluster",) else error.under("jobs", index) from None


def place(
    fleet: Fleet, jobs: Sequence[Job], seed: int, bundles: Mapping[int, int] | None = None
) -> list[Ints]:
    """The chips of each job. Those that list theirs get them first, then the rest in order.

    `bundles` has, by a job's index, a bundle to use in place of that of its own layout.
    """
    holder = np.full(fleet.size, -1)
    held = [NO_INTS] * len(jobs)
    for index, job in enumerate(jobs):
        if isinstance(job.placement, tuple) and job.chips_held(fleet.size):
            with errors_under_job(index):
                held[index] = chips = listed_chips(fleet, job.placement, job)
                if (taken := np.flatnonzero(holder[chips] >= 0)).size:
                    raise ScenarioError(
                        f'jobs "{jobs[holder[chips[taken[0]]]].name}" and "{job.name}" are both '
                        f"placed on chip {job.placement[taken[0]]}. Give each job chips of its "
                        "own.",
                        ("placement",),
                    )
            holder[chips] = index
    free = _FreeBySite(fleet, holder < 0)
    for index, job in enumerate(jobs):
        if isinstance(job.placement, str) and job.chips_held(fleet.size):
            with errors_under_job(index):
                held[index] = free.take_for(job, seed, (bundles or {}).get(index))
    return held


def islands_of(fleet: Fleet, job: TrainingJob, chips: Ints) -> list[Ints]:
    """The chips of each of a job's islands. A job without any is one."""
    if job.islands is None:
        return [chips]
    if job.islands.count:
        return np.split(chips, _island_count(job, len(chips)))
    return [chips[rows] for _, rows in members(fleet.site_of(chips))]


def transfer_chips(fleet: Fleet, job: TransferJob) -> Ints:
    """Its source and its target."""
    chips = np.concatenate([_chips(fleet, [getattr(job, x)], x) for x in ("source", "target")])
    _check_alike(fleet, job, chips, "target")
    return chips


class _FreeBySite:
    """The chips that no job has yet."""

    def __init__(self, fleet: Fleet, free: Bools) -> None:
        self._fleet, self._free = fleet, free & fleet.mask()
        self._views: dict[tuple[Fabric, SiteNames], FreeChips] = {}

    def take_for(self, job: Job, seed: int, bundle: int | None) -> Ints:
        count = job.chips_held(self._fleet.cluster.chips_in(job.sites))
        rng = stream(seed, f"placement {job.name}")
        parts = [(job.sites, count)]
        if isinstance(job, TrainingJob) and job.islands:
            if job.islands.count:
                room = {x: self._among(x, job.sites).count for x in self._fleet.fabrics}
                parts = [(job.sites, n) for n in equal_islands(self._fleet, job, count, room)]
            else:
                spans = [x for x in self._fleet.spans if not job.sites or x.name in job.sites]
                free = [int(self._free[x.start : x.stop].sum()) for x in spans]
                shares = zip(spans, shares_of_sites(job, spans, free), strict=True)
                parts = [((span.name,), chips) for span, chips in shares if chips]
        return np.concatenate([self._take(job, *part, bundle, rng) for part in parts])

    def _among(self, fabric: Fabric, sites: SiteNames) -> FreeChips:
        if (fabric, sites) not in self._views:
            free = self._free & self._fleet.mask(sites, fabric)
            self._views[fabric, sites] = FreeChips(fabric, free)
        return self._views[fabric, sites]

    def _take(
        self, job: Job, sites: SiteNames, count: int, bundle: int | None, rng: np.random.Generator
    ) -> Ints:
        """From the first kind of hardware that has so many."""
        room = {fabric: self._among(fabric, sites) for fabric in self._fleet.fabrics}
        fabric = next((fabric for fabric, free in room.items() if count <= free.count), None)
        if fabric is None:
            raise no_room(self._fleet, job, count, {x: free.count for x, free in room.items()})
        free, bundle = room[fabric], bundle or _bundle(job, fabric, count)
        if job.placement == "packed" and count <= free.usable(bundle):
            chips = free.packed(count, bundle)
        else:
            chips = free.pick(str(job.placement), count, rng)
        self._free[chips] = False
        self._views = {(fabric, sites): free}
        free.remove(chips)
        return chips


def shares_of_sites(
    job: TrainingJob, spans: Sequence[SiteSpan], free: Sequence[int], spares: int = 0
) -> list[int]:
    """The chips of a job's island at each site, in whole replica sets.

    `packed` fills site after site, and else each has its share. So has each that `packed` uses, if
    it must leave room for `spares`.
    """
    units = [replica_set_chips(job.parallel, x.cluster.ranks_per_chip) for x in spans]
    room = [chips - chips % unit for chips, unit in zip(free, units, strict=True)]
    count, taken = job.chips or min(sum(room), sum(free) - spares), [0] * len(spans)
    for site, unit in enumerate(units):
        taken[site] = max(min(count - sum(taken), room[site]), 0) // unit * unit
    if spares or job.placement != "packed":
        used = len(spans)
        while job.placement == "packed" and sum(room[: used - 1]) >= count + spares > 0:
            used -= 1
        taken[:used] = share_out(max(count, 0), free[:used], units[:used])
    if not sum(taken) or (job.chips and sum(taken) != count):
        each = ", ".join(f"{x.name} {n:,}" for x, n in zip(spans, room, strict=True))
        way_out = f"Use {sum(taken):,} chips" if sum(taken) else "Make a replica smaller"
        raise ScenarioError(
            f'job "{job.name}" asks for {job.chips or sum(free) - spares:,} chips, but each of its '
            f"islands needs whole replicas, of {max(units):,} chips. The sites have room for so "
            f"many chips: {each}. {way_out}.",
            ("chips",),
        )
    return taken


def replica_set_chips(parallel: Parallel, ranks_per_chip: int) -> int:
    """The fewest chips that hold whole replicas, with every expert and whole shard groups."""
    stage = parallel.tp * parallel.cp * (parallel.shard or 1)
    ranks = math.lcm(stage, parallel.ep * (parallel.expert_tp or 1)) * parallel.pp
    return math.lcm(ranks, ranks_per_chip) // ranks_per_chip


def _island_count(job: TrainingJob, chips: int) -> int:
    assert job.islands
    if chips % (count := job.islands.count or 1):
        fits = [str(n) for n in range(2, min(chips, 4 * count) + 1) if chips % n == 0][-4:]
        raise ScenarioError(
            f'the {chips:,} chips of job "{job.name}" do not make {count:,} equal islands. Use a '
            f"count that divides them, such as {' or '.join(fits) or 1}.",
            ("islands", "count"),
        )
    return count


def equal_islands(
    fleet: Fleet, job: TrainingJob, chips: int, room: Mapping[Fabric, int]
) -> list[int]:
    """The chips of each of `count` islands. Refuses them if they do not all fit in `room`."""
    if chips > sum(room.values()):
        raise no_room(fleet, job, chips, room)
    count = _island_count(job, chips)
    each = chips // count
    if (fitting := sum(free // each for free in room.values())) < count:
        raise ScenarioError(
            f'job "{job.name}" has {count:,} islands of {each:,} chips, but there is room for '
            f"{fitting:,}, since each lies on one kind of hardware: {_by_kind(job, room)}. Make "
            "them smaller, or leave out `count` for one island at each site.",
            ("islands", "count"),
        )
    return [each] * count


def _bundle(job: Job, fabric: Fabric, chips: int) -> int:
    if isinstance(job, TrainingJob | InferenceJob) and job.parallel.ep > 1:
        parallel = job.parallel.model_copy(update={"dp": None})
        with suppress(ScenarioError):  # it is raised again when the job is built
            layout = lay_out(parallel, job.model, chips * fabric.ranks_per_chip, job.name)
            return expert_bundle(layout, fabric.cluster)
    return 1


def no_room(fleet: Fleet, job: Job, count: int, room: Mapping[Fabric, int]) -> ScenarioError:
    chips, free = fleet.cluster.chips_in(job.sites), sum(room.values())
    asked = f"{count:,} chips" if job.chips else f"all {count:,} chips, as it gives no `chips`"
    if count > chips:
        holder = "its `sites` have" if job.sites else "the cluster has"
        cause = f"{holder} {chips:,}. Make the job smaller or the cluster larger."
    elif count > free:
        cause = (
            f"other jobs leave {free:,} of {chips:,}. A replay runs jobs side by side on chips of "
            "their own; a `campaign` lets them queue."
        )
    else:
        kinds, most = _by_kind(job, room), max(room.values())
        cause = f"they are of unlike hardware: {kinds}. {_ONE_KIND}, or at most {most:,} chips."
    return ScenarioError(f'job "{job.name}" needs {asked}, but {cause}', ("chips",))


def _by_kind(job: Job, room: Mapping[Fabric, int]) -> str:
    names = {x: [y.name for y in x.spans if y.name in job.sites or not job.sites] for x in room}
    return "; ".join(f"{n:,} at {' and '.join(names[x])}" for x, n in room.items() if n)


def listed_chips(fleet: Fleet, numbers: Sequence[int], job: Job) -> Ints:
    chips = _chips(fleet, numbers, "placement")
    for part in islands_of(fleet, job, chips) if isinstance(job, TrainingJob) else [chips]:
        _check_alike(fleet, job, part, "placement")
    return chips


def _check_alike(fleet: Fleet, job: Job, chips: Ints, key: str) -> None:
    """Refuse chips outside a job's `sites`, or of unlike hardware."""
    spans = [fleet.spans[site] for site in np.unique(fleet.site_of(chips))]
    for span in spans:
        if job.sites and span.name not in job.sites:
            message = f'job "{job.name}" has chips at {quote(span.name)}, which its `sites` lack.'
            raise ScenarioError(f"{message} Add it, or pick other chips.", (key,))
        if span.hardware != spans[0].hardware:
            raise ScenarioError(
                f'job "{job.name}" has chips at {quote(spans[0].name)} and {quote(span.name)}, '
                f"which are of unlike hardware. {_ONE_KIND}.",
                (key,),
            )


def _chips(fleet: Fleet, numbers: Sequence[int], key: str) -> Ints:
    if (chip := max(numbers)) >= (total := fleet.chips.total):
        raise ScenarioError(f"there is no chip {chip}: they are numbered 0 to {total - 1}.", (key,))
    chips: Ints = fleet.chips.index(np.array(numbers))
    return chips
