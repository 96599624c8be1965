"""The hardware and the sites that a job could run on, with its layout there."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sim.campaign.flexibility import check_flexibility
from sim.campaign.islands_template import IslandsTemplate, Template
from sim.campaign.template import JobTemplate
from sim.engine import placement
from sim.fabric.arrays import Ints
from sim.fabric.fleet import Area, Fleet
from sim.fabric.fleet_chips import FleetChips
from sim.spec.campaign import CampaignKeys
from sim.spec.errors import ScenarioError
from sim.spec.jobs import FixedJob
from sim.spec.names import quote
from sim.spec.training import TrainingJob
from sim.workloads.training.islands import island_jobs

_NOT_IN_A_STEP = {"name", "start", "steps", "tokens", "placement", "sites"}
"""Training jobs that differ only in these keys, and a campaign's, share a template."""


class Share(NamedTuple):
    """An island, or all of a job that has none. Its replacements come from its area too."""

    area: Area
    chips: int


class Siting(NamedTuple):
    shares: tuple[Share, ...] = ()
    """Empty if the job fits nowhere."""
    template: Template | None = None
    keeps_experts: bool = False
    """Whether there is room to keep each expert group in one domain."""
    listed: tuple[Ints, ...] = ()
    """The chips of each share, if the job lists them."""


class Templates:
    """Lays each step out once, however many jobs make it."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._known: dict[tuple[int, int, str], JobTemplate] = {}

    def of(self, job: TrainingJob, share: Share) -> JobTemplate:
        step = job.model_dump_json(exclude={*_NOT_IN_A_STEP, *CampaignKeys.model_fields})
        if (key := (share.area.hardware, share.chips, step)) not in self._known:
            cluster = self.fleet.fabrics[share.area.hardware].cluster
            self._known[key] = JobTemplate(job, cluster, share.chips)
        return self._known[key]


class Sitings:
    """The choices of a job that has yet to start. Errors are located relative to the job."""

    def __init__(self, templates: Templates, job: FixedJob | TrainingJob, chips: int) -> None:
        self._templates, self._fleet = templates, templates.fleet
        self._job, self._chips = job, chips
        self._areas, self._sited = self._fleet.areas(job.sites), cache(self._new_siting)
        self._follows_free = False
        self.notes: list[str] = []
        self._fixed = self._on_empty_fleet()
        self.home = self._fixed[0] if self._fixed else Siting()
        """Where it goes on an empty cluster."""

    @property
    def several(self) -> bool:
        return self._follows_free or len(self._fixed) > 1

    def on(self, free: FleetChips) -> Iterator[Siting]:
        """In order of preference. Whether one fits on these chips is for the caller to find."""
        if self._follows_free and free.count >= self._chips:
            with suppress(ScenarioError):
                yield self._sited(self._islands(lambda area: free.within(area).count))
        yield from self._fixed

    def _on_empty_fleet(self) -> list[Siting]:
        fleet, job, chips = self._fleet, self._job, self._chips
        if chips > fleet.cluster.chips_in(job.sites):
            return []
        if isinstance(job.placement, tuple):
            return [self._listed(job.placement)] if max(job.placement) < fleet.chips.total else []
        if isinstance(job, TrainingJob) and job.islands:
            self._follows_free = bool(job.chips) and sum(len(x.sites) for x in self._areas) > 1
            return [self._sited(self._islands(fleet.chips_in))]
        room = {area: fleet.chips_in(area) for area in self._areas}
        large = [area for area in room if chips + job.spares <= room[area]]
        if chips > max(room.values()) and isinstance(job, TrainingJob):
            by_fabric = {fleet.fabrics[area.hardware]: count for area, count in room.items()}
            raise placement.no_room(fleet, job, chips, by_fabric)
        found, errors = [], []
        for area in large or [area for area in room if chips <= room[area]]:
            try:
                found.append(self._sited((Share(area, chips),)))
            except ScenarioError as error:
                errors.append(error)
                names = " or ".join(fleet.spans[site].name for site in area.sites)
                self.notes.append(f"Job {quote(job.name)} cannot run at {names}: {error.message}")
        if errors and not found:
            raise errors[0]
        return found

    def _listed(self, numbers: Sequence[int]) -> Siting:
        fleet, job = self._fleet, self._job
        parts, by_site = [placement.listed_chips(fleet, numbers, job)], False
        if isinstance(job, TrainingJob) and job.islands:
            parts, by_site = placement.islands_of(fleet, job, parts[0]), not job.islands.count
        shares = []
        for chips in parts:
            site = fleet.site_at(chips[0])
            area = next(x for x in self._areas if site in x.sites)
            shares.append(Share(fleet.area_of(site) if by_site else area, len(chips)))
        return self._sited(tuple(shares))._replace(listed=tuple(parts))

    def _islands(self, room_in: Callable[[Area], int]) -> tuple[Share, ...]:
        """One at each site, or `count` of them, each on the first hardware that has room."""
        fleet, job = self._fleet, self._job
        assert isinstance(job, TrainingJob)
        assert job.islands
        if not job.islands.count:
            sites = sorted(site for area in self._areas for site in area.sites)
            areas, spans = map(fleet.area_of, sites), [fleet.spans[site] for site in sites]
            room = {area: room_in(area) for area in areas}
            taken = placement.shares_of_sites(job, spans, list(room.values()), job.spares)
            return tuple(Share(*x) for x in zip(room, taken, strict=True) if x[1])
        shares, room = [], {area: room_in(area) for area in self._areas}
        by_fabric = {fleet.fabrics[area.hardware]: free for area, free in room.items()}
        for chips in placement.equal_islands(fleet, job, self._chips, by_fabric):
            area = next(x for x in room if chips <= room[x])
            room[area] -= chips
            shares.append(Share(area, chips))
        return tuple(shares)

    def _new_siting(self, shares: tuple[Share, ...]) -> Siting:
        job, chips = self._job, sum(share.chips for share in shares)
        template = self._template(job, shares) if isinstance(job, TrainingJob) else None
        check_flexibility(job, chips, template)
        by_area = Counter[Area]()
        for share in shares:
            by_area[share.area] += share.chips
        rigid = job.recovery.policy == "restart"
        keeps_experts = template is not None and all(
            _has_room(self._fleet, *x, template.expert_bundle, rigid) for x in by_area.items()
        )
        return Siting(shares, template, keeps_experts)

    def _template(self, job: TrainingJob, shares: tuple[Share, ...]) -> Template:
        if job.islands is None:
            return self._templates.of(job, shares[0])
        sizes = [(self._fleet.fabrics[x.area.hardware].cluster, x.chips) for x in shares]
        alone = {"islands": job.islands.model_copy(update={"count": 1})}
        parts = (part.model_copy(update=alone) for part in island_jobs(job, sizes))
        islands = list(map(self._templates.of, parts, shares))
        return IslandsTemplate(job, islands) if len(islands) > 1 else islands[0]


def _has_room(fleet: Fleet, area: Area, chips: int, bundle: int, rigid: bool) -> bool:
    """Whether a job fits in such bundles and, if it needs all, a broken one could be replaced.

    That takes one more bundle, or chips to spare beside those in each domain.
    """
    domain_chips = fleet.fabrics[area.hardware].domain.chips
    each, beside = divmod(domain_chips, bundle)
    sizes = (divmod(fleet.spans[site].cluster.chips, domain_chips) for site in area.sites)
    room = sum(domains * each + rest // bundle for domains, rest in sizes)
    return room >= chips // bundle + (rigid and not beside)
