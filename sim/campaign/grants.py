"""Which of the free chips a job gets when it starts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from sim.campaign.islands_template import IslandsTemplate
from sim.campaign.submissions import Submission
from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.fleet import Area
from sim.fabric.fleet_chips import FleetChips
from sim.fabric.placement import share_out
from sim.spec.streams import stream


class Grant(NamedTuple):
    islands: list[Ints]
    """The chips of each in its rank order. A job without islands is one."""
    spares: Ints

    def in_order(self, job: Submission) -> Ints:
        """Its chips but for the spares, by their positions."""
        if not isinstance(job.template, IslandsTemplate):
            return self.islands[0]
        pairs = zip(job.template.islands, self.islands, strict=True)
        return np.concatenate([island.set_by_set(chips) for island, chips in pairs])


def grant(job: Submission, free: FleetChips, seed: int, count: int, spares: int) -> Grant:
    """`count` chips, and up to so many spares. They stay free. A replay draws the same chips."""
    shares, islands = job.siting.shares, list(job.siting.listed)
    if not islands:
        drawn = job.job.placement == "random"
        rng = stream(seed, f"placement {job.name}") if drawn else None
        if len(shares) == 1:
            islands = [_choose(job, free, shares[0].area, count, spares, rng)]
        else:
            with ExitStack() as taken:
                for share, sets in zip(shares, job.sets_on(free, count), strict=True):
                    islands.append(_choose(job, free, share.area, sets * job.set_chips, 0, rng))
                    taken.enter_context(hidden(free, islands[-1]))
    return Grant(
        islands, _spares(job, free, np.concatenate(islands), spares) if spares else NO_INTS
    )


@contextmanager
def hidden(free: FleetChips, chips: Ints) -> Iterator[None]:
    """Keep these chips from being chosen for a while."""
    chips = chips[free.mask[chips]]
    free.remove(chips)
    yield
    free.add(chips)


def _choose(
    job: Submission,
    free: FleetChips,
    area: Area,
    count: int,
    spares: int,
    rng: np.random.Generator | None,
) -> Ints:
    """A packed job that spans sites leaves room for spares at each, and splits no replica set
    between them if it can."""
    fleet, among, bundle = free.fleet, free.within(area), job.bundle
    if job.job.placement != "packed":
        return among.pick(str(job.job.placement), count, rng)
    chips = among.packed(count, bundle)
    if not (spares and len(area.sites) > 1 and len(fleet.sites_of(chips)) > 1):
        return chips
    wanted = min(count + spares // bundle * bundle, among.usable(bundle))
    room = fleet.count_by_site(among.packed(wanted, bundle)).tolist()
    whole = job.template.chips // job.template.replica_sets if job.template else bundle
    for unit in (int(np.lcm(whole, bundle)), bundle):
        if sum(taken := share_out(count, room, [unit] * len(room))) == count:
            break
    parts = ((free.within(fleet.area_of(site)), n) for site, n in enumerate(taken) if n)
    return np.concatenate([there.packed(n, bundle) for there, n in parts])


def _spares(job: Submission, free: FleetChips, chips: Ints, count: int) -> Ints:
    """Close to the job's `chips`, in whole bundles if possible, and some at each of its sites."""
    fleet, bundle, found = free.fleet, job.bundle, NO_INTS
    at_site = fleet.count_by_site(chips).tolist()
    shares = share_out(count, at_site, [bundle] * len(at_site)) if fleet.site_graph else []
    own_sites = [(fleet.area_of(site), share) for site, share in enumerate(shares) if share]
    with ExitStack() as taken:
        taken.enter_context(hidden(free, chips))
        for area, most in (*own_sites, *((area, count) for area in job.areas)):
            among, near = free.within(area), chips[::bundle]
            wanted = min(most, count - len(found), among.usable(1 if most == count else bundle))
            whole = wanted % bundle == 0 and wanted <= among.usable(bundle)
            more = among.packed(wanted, bundle if whole else 1, near)
            taken.enter_context(hidden(free, more))
            found = np.append(found, more)
    return found
