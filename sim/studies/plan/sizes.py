"""How many chips and spares a job needs to keep within limits.

Speed does not rise steadily with size, as some sizes have no good layout. So sizes are not
bisected but visited on an ever finer grid, and the bounds on step times dismiss most at once.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import count, groupby
from typing import Any

from sim.spec.errors import ScenarioError
from sim.spec.scenario import Scenario
from sim.spec.site_keys import MAX_RANKS
from sim.studies.plan.goal import FULL_POWER, PlanGoal
from sim.studies.plan.rows import Design, steps_only, whole_job
from sim.studies.plan.search import Timer, Trial, fastest
from sim.studies.plan.space import Space
from sim.tables.costs import cluster_rates
from sim.workloads.layout import lay_out
from sim.workloads.training.dispatch import expert_bundle

MOST_CHIPS = 1 << 19
"""The largest job that is tried, unless the scenario's cluster or `max_power` is larger."""
_TIME_SHARE = 0.15
"""The share of the time limit that the layouts of one size may take."""
_FLEET_TIME_SHARE = 0.9
"""The same for a fleet that fills a power, whose few sizes hardly differ."""
_GOODPUT_MARGIN = 1.02
"""By how much a job's goodput may exceed what another size's suggests."""
_LEAST_SPARES_GAIN = 1.01
"""Spares that shorten a job by less than this factor are left out."""


@dataclass
class SizingResult:
    designs: list[Design] = field(default_factory=list)
    """Those that meet the limits, best first."""
    nearest: Design | None = None
    """Of the others, the one that misses by least."""
    largest: int = 0
    """The most chips that any layout could use."""
    complete: bool = True
    """Whether every size was searched to the end."""
    refusal: ScenarioError | None = None
    """Why some layout did not run."""
    errors: list[tuple[int, ScenarioError]] = field(default_factory=list)
    """What went wrong on the numbers of chips that were tried."""


def right_size(
    scenario: Scenario, space: Space, goal: PlanGoal, seeds: int, timer: Timer
) -> SizingResult:
    """The sizes that meet the goal's limits, best first."""
    return _Sizing(scenario, space, goal, seeds, timer).run()


class _Sizing:
    def __init__(
        self, scenario: Scenario, space: Space, goal: PlanGoal, seeds: int, timer: Timer
    ) -> None:
        self.space, self.goal, self.seeds, self.timer = space, goal, seeds, timer
        self.limits = limits = goal.limits
        self.job, self.cluster = space.job, scenario.cluster
        self.has_deadline = limits.deadline_s < math.inf
        campaign = scenario.campaign
        if campaign:
            duration = campaign.duration
            if self.job.tokens or self.job.steps:
                duration = 2 * limits.deadline_s if self.has_deadline else None
            alone = {"job_log": None, "arrivals": None, "duration": duration}
            campaign = campaign.model_copy(update=alone)
        changes: dict[str, Any] = {"campaign": campaign, "faults": ()}
        if goal.fills_power and not scenario.variation and "bands" not in scenario.model_fields_set:
            # In more bands, one layout that does not fold would use up a fleet's time.
            changes["bands"] = 1
        self.scenario = scenario.model_copy(update=changes)
        batch_tokens = (self.job.global_batch or 0) * self.job.seq_len
        self.tokens = self.job.tokens or (self.job.steps or 0) * batch_tokens
        self._rates = cache(lambda chips: cluster_rates(self._on(chips).cluster, 0))
        """The least dollars a second, and the rated watts, of a cluster of so many chips."""
        chips_of = self.job.chips_at_work if campaign else self.job.chips_held
        self._own_chips = chips_of(self.cluster.chips)
        self.sized = SizingResult()
        self._goodput: dict[int, float] = {}

    def run(self) -> SizingResult:
        sized, sizes = self.sized, self._sizes()
        sized.largest = max(sizes, default=0)
        for chips in self._in_order(sizes):
            if self.timer.used() >= 1 and (sized.designs or self.timer.used() >= 1.2):
                sized.complete = False
                break
            if self._may_win(chips):
                self._try(chips, self._slowest_s(chips))
        if not (sized.designs or sized.nearest):
            self._find_nearest_miss(sizes)
        return sized

    def _in_order(self, sizes: list[int]) -> Iterator[int]:
        """The sizes within the power, the likeliest first."""
        goal, sizes = self.goal, self._within(sizes, self.limits.power_w)
        small_first = goal.by_cost or self.has_deadline
        order = list(_coarse_to_fine(sizes, descending=not small_first))
        lower = set(self._within(sizes, FULL_POWER * self.limits.power_w))
        # Whole domains fold best, and so are quickest to simulate.
        domain = self.cluster.domain_chips
        full = sorted(set(sizes) - lower, key=lambda x: (x % domain > 0, -_roundness(x), -x))
        if not goal.fills_power:
            first = [self._own_chips] * (self._own_chips in sizes) + full[:1] * (not small_first)
            yield from dict.fromkeys(first + order)
            return
        lead = self.space.lead
        led = lead and lead.tp * lead.cp * lead.pp * lead.dp // self.cluster.ranks_per_chip
        yield from sorted(full, key=lambda chips: chips != led)
        for chips in sorted(lower, reverse=True):
            if self.sized.designs:
                return
            yield chips

    def _within(self, sizes: list[int], power_w: float) -> list[int]:
        if power_w == math.inf:
            return sizes
        return sizes[: bisect_right(sizes, power_w, key=lambda chips: self._rates(chips)[1])]

    def _find_nearest_miss(self, sizes: list[int]) -> None:
        """When the bounds rule out every size, simulate a likely one to show how far off it is."""
        own = self._own_chips
        powered = self._within(sizes, self.limits.power_w) or sizes[:3]
        nearby = sorted(powered, key=lambda x: abs(math.log2(x / own)) - _roundness(x) / 3)
        for chips in (*nearby[:3], own):
            if not self.sized.nearest:
                self._try(chips, math.inf)

    def _sizes(self) -> list[int]:
        """The numbers of chips to try: whole nodes, or less than one node."""
        cluster, per_chip = self.cluster, self.cluster.ranks_per_chip
        most = max(MOST_CHIPS, cluster.chips)
        if self.limits.power_w < math.inf:
            most = max(most, int(most * self.limits.power_w / self._rates(most)[1]))
        most = min(most, MAX_RANKS // per_chip // 2)
        if cluster.nic is None:
            most = max(cluster.domain_chips, cluster.chips)
        for tier in cluster.tiers:
            if isinstance(tier.nodes, tuple):
                most = min(most, sum(tier.nodes) * cluster.node_chips)
        found = sorted(x // per_chip for x in self.space.sizes(most * per_chip) if not x % per_chip)
        whole = [x for x in found if x < cluster.node_chips or not x % cluster.node_chips]
        return whole or found

    def _may_win(self, chips: int) -> bool:
        if self.goal.fewest_chips and self.sized.designs:
            return bool(chips < self.sized.designs[0].row["cluster_chips"])
        return True

    def _slowest_s(self, chips: int) -> float:
        """The longest time per token at which this size could still be the best."""
        allowed_s = self.limits.deadline_s - self.job.start
        if self.limits.budget_usd < math.inf:
            allowed_s = min(allowed_s, self.limits.budget_usd / self._rates(chips)[0])
        token_s = allowed_s / (self.tokens or 1)
        if self.sized.designs and not self.goal.fewest_chips:
            best = self.sized.designs[0]
            to_beat_s = best.token_s
            if self.goal.by_cost and best.token_usd < math.inf:
                # A job pays only for its own share of its last node.
                share = chips / (-(-chips // self.cluster.node_chips) * self.cluster.node_chips)
                to_beat_s = best.token_usd / (share * self._rates(chips)[0] or math.ulp(0))
            token_s = min(token_s, to_beat_s)
        # What failures cost grows with the size, but no faster than in proportion.
        size = min(self._goodput, key=lambda x: abs(math.log(x / chips)), default=chips)
        goodput = 1 - (1 - self._goodput.get(size, 1.0)) * min(chips / size, 1.0)
        return token_s * min(goodput * _GOODPUT_MARGIN, 1.0)

    def _try(self, chips: int, slowest_s: float) -> None:
        sized = self.sized
        try:
            replay = steps_only(self._on(chips), 0)
            share = _FLEET_TIME_SHARE if self.goal.fills_power else _TIME_SHARE
            found = fastest(
                replay,
                0,
                self.space,
                self.timer,
                top=1,
                share=share,
                slowest_s=slowest_s,
                slack=self.goal.slack(replay.cluster),
                patient=self.goal.fills_power and not (sized.designs or self.space.lead),
            )
            sized.complete &= found.unexplored_s == math.inf
            sized.refusal = found.refusal or sized.refusal
            sized.errors += [(chips, error) for _, error in found.replay_errors]
            if found.all_refused and found.refusal and not found.replay_errors:
                sized.errors.append((chips, found.refusal))
            for trial in found.trials:
                self._choose_spares(chips, trial)
        except ScenarioError as error:
            sized.refusal = error
            sized.errors.append((chips, error))

    def _choose_spares(self, chips: int, trial: Trial) -> None:
        """Run the job with ample spares, then with as many as it used, then with ever fewer."""
        campaign, unit = self.scenario.campaign, self._spare_unit(trial)
        plenty = (chips // 4 // unit + 4) * unit if campaign and campaign.failures else 0
        while plenty and not self._has_room(chips + plenty):
            plenty = max(plenty - unit * (plenty // unit // 50 + 1), 0)
        designs = [self._design(chips, plenty, trial)]
        if designs[0].token_s < math.inf:
            self._goodput[chips] = trial.token_s / designs[0].token_s
        elif self.has_deadline:  # it was cut off at twice the deadline
            self._goodput[chips] = trial.token_s * self.tokens / self.limits.deadline_s
        if plenty and not self._late(designs[0]):
            useful = -(-designs[0].most_down // self.cluster.node_chips)
            most = min(useful, plenty // unit - 1)
            # A deadline takes the fewest spares that meet it, so the most are only a last resort.
            deferred = self.goal.fewest_chips and most > 0
            units = most * 2 // 3 if deferred else most
            while units >= 0:
                designs.append(self._design(chips, units * unit, trial))
                if self._late(designs[-1]) or designs[-1].token_s > 1.5 * designs[0].token_s:
                    break
                units = units * 2 // 3 if units else -1
            if deferred and all(self.limits.missed(x.row) for x in designs[1:]):
                designs.append(self._design(chips, most * unit, trial))
        self._keep(designs)

    def _keep(self, designs: list[Design]) -> None:
        sized = self.sized
        if met := [design for design in designs if not self.limits.missed(design.row)]:
            best = min(met, key=self.goal.rank)
            if not (self.goal.by_cost or self.goal.fewest_chips):
                enough = (x for x in met if x.token_s <= best.token_s * _LEAST_SPARES_GAIN)
                best = min(enough, key=lambda x: x.row["spares"])
            sized.designs = sorted([*sized.designs, best], key=self.goal.rank)
        else:
            sized.nearest = min(filter(None, [*designs, sized.nearest]), key=self._excess)

    def _excess(self, design: Design) -> float:
        values = (design.row[key] for key in ("end_s", "cluster_power_w", "cluster_cost_usd"))
        ratios = (x / most for x, most in zip(values, self.limits, strict=True) if most < math.inf)
        return max(math.inf if math.isnan(ratio) else ratio for ratio in ratios)

    def _late(self, design: Design) -> bool:
        return self.has_deadline and not design.row["end_s"] <= self.limits.deadline_s

    def _design(self, chips: int, spares: int, trial: Trial) -> Design:
        """The job with these chips and spares, on the seed that makes it slowest."""
        scenario = self._on(chips, spares)
        seeds = range(scenario.seed, scenario.seed + (self.seeds if scenario.campaign else 1))
        runs = [whole_job(scenario.model_copy(update={"seed": x}), 0, trial) for x in seeds]
        worst = max(runs, key=lambda design: design.token_s)
        return worst._replace(most_down=max(design.most_down for design in runs))

    def _spare_unit(self, trial: Trial) -> int:
        """The chips that one failure takes out: a node, a bundle or a domain."""
        cluster, campaign, job = (
            self.cluster,
            self.scenario.campaign,
            trial.layout.applied(self.job),
        )
        group = math.gcd(-(-trial.layout.tp // cluster.ranks_per_chip), cluster.domain_chips)
        ranks = trial.row["chips"] * cluster.ranks_per_chip
        group = max(
            group, expert_bundle(lay_out(job.parallel, job.model, ranks, job.name), cluster)
        )
        if campaign:
            kinds = campaign.failures if isinstance(campaign.failures, tuple) else ()
            if "domain" in (campaign.takes_out, *(kind.takes_out for kind in kinds)):
                group = cluster.domain_chips
        return math.lcm(group, cluster.node_chips)

    def _has_room(self, chips: int) -> bool:
        cluster = self.cluster.model_copy(update={"chips": chips})
        listed = [sum(x.nodes) for x in cluster.tiers if isinstance(x.nodes, tuple)]
        wired = cluster.nic is not None or chips <= cluster.domain_chips
        fits = wired and cluster.nodes <= min(listed, default=math.inf)
        return fits and not self._rates(chips)[1] > self.limits.power_w

    def _on(self, chips: int, spares: int = 0) -> Scenario:
        """The job alone, on a cluster of just this size."""
        job = self.job.model_copy(update={"chips": chips, "spares": spares})
        cluster = self.cluster.model_copy(update={"chips": chips + spares})
        return self.scenario.model_copy(update={"cluster": cluster, "jobs": (job,)})


def _roundness(chips: int) -> int:
    """How many times it can be halved."""
    return (chips & -chips).bit_length()


def _coarse_to_fine(sizes: list[int], *, descending: bool) -> Iterator[int]:
    """The roundest size of each doubling, then of each half of a doubling, and so on."""
    left = list(sizes)
    for level in count():
        if not left:
            return
        spans = groupby(left, key=lambda chips: math.floor(math.log2(chips) * 2**level))
        chosen = [max(span, key=_roundness) for _, span in spans]
        yield from sorted(chosen, reverse=descending)
        left = sorted(set(left).difference(chosen))
