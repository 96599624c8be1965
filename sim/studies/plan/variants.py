"""A plan for each combination of `vary`, and one ranking of them all."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sim.inputs.scenarios.overrides import item_index, path_parts
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Scenario
from sim.studies.plan.one import PlanRequest
from sim.studies.plan.rows import Design, PlanOutcome
from sim.studies.plan.search import Timer
from sim.studies.plan.space import Candidate
from sim.studies.sweep.notes import gathered_notes
from sim.studies.sweep.points import SweepPoint

_CUT_SHORT = (
    "Some searches were cut short, so a variant may rank low only for want of a better layout. "
    "Raise the time limit before you choose between two that are close, or on different chips."
)
_FIRST_WEIGHT = 4
"""The first search on each chip has no layout to start from, and gets so many times the time."""


def plan_variants(
    scenario: Scenario,
    variants: Sequence[SweepPoint],
    request: PlanRequest,
    timer: Timer,
) -> PlanOutcome:
    """The best of each variant is listed, whatever `top` is. With a limit, only that is."""
    goal, top = request.goal, request.top
    loaded: dict[int, Scenario] = {}
    errors: dict[int, ScenarioError] = {}
    for number, variant in enumerate(variants):
        try:
            loaded[number] = variant.load(scenario)
        except ScenarioError as error:
            errors[number] = error
    outcomes = _outcomes(loaded, request, timer, errors)
    if not outcomes:
        raise errors[0]
    _swap_layouts(outcomes, loaded, request)
    most = 1 if min(goal.limits) < math.inf else top
    ranked: list[tuple[Design, bool]] = []
    for number, outcome in outcomes.items():
        designs = sorted(outcome.designs, key=goal.rank)[:most]
        labels = variants[number].labels
        ranked += [(x._replace(row=x.row | labels), x is designs[0]) for x in designs]
    ranked.sort(key=lambda pair: goal.rank(pair[0]))
    designs = [design for place, (design, best) in enumerate(ranked) if best or place < top]

    planned = list(outcomes)
    notes = gathered_notes(
        [outcome.notes for outcome in outcomes.values()],
        lambda some: _which([variants[planned[x]] for x in some], variants),
    )
    left_out = gathered_notes(
        [[f"it is left out: {errors[x]}"] if x in errors else [] for x in range(len(variants))],
        lambda some: _which([variants[x] for x in some], variants),
    )
    if not (complete := all(x.complete for x in outcomes.values())):
        notes.insert(0, _CUT_SHORT)
    return PlanOutcome(designs, left_out + notes, complete)


def varied_keys(scenario: Scenario, index: int, variants: Sequence[SweepPoint]) -> frozenset[str]:
    """The keys of one job's layout that the variants set."""
    names, keys = [job.name for job in scenario.jobs], set[str]()
    for path, value in (label for variant in variants for label in variant.labels.items()):
        top, *rest = path_parts(path)
        if top == "jobs" and rest and (found := item_index(names, rest))[0] == index:
            match found[1]:
                case ["parallel"] if isinstance(value, Mapping):
                    keys.update(value)
                case ["parallel", key] | [key]:
                    keys.add(key)
    return frozenset(keys & set(Candidate._fields))


def _outcomes(
    loaded: dict[int, Scenario],
    request: PlanRequest,
    timer: Timer,
    errors: dict[int, ScenarioError],
) -> dict[int, PlanOutcome]:
    """Each search starts from the last best layout on the same chip, unless the variants
    differ in their layouts. Adds to `errors`."""
    chips = [scenario.cluster.chip for scenario in loaded.values()]
    firsts = [chips.index(chip) for chip in chips]
    weights = [_FIRST_WEIGHT if first == place else 1 for place, first in enumerate(firsts)]
    outcomes: dict[int, PlanOutcome] = {}
    leads: dict[int, Candidate] = {}
    for place, (number, scenario) in enumerate(loaded.items()):
        led = request._replace(lead=leads.get(firsts[place]))
        try:
            outcomes[number] = led.plan(scenario, timer.part(place, weights))
        except ScenarioError as error:
            errors[number] = error
            continue
        if (designs := outcomes[number].designs) and not request.held:
            leads[firsts[place]] = designs[0].layout
    return outcomes


def _swap_layouts(
    outcomes: dict[int, PlanOutcome], loaded: dict[int, Scenario], request: PlanRequest
) -> None:
    """A search that was cut short also tries any better layout found on the same chip.

    Variants then differ by what was varied, and less by how far each search happened to get.
    """
    bests = {number: x.designs[0] for number, x in outcomes.items() if x.designs}
    for number in (number for number in bests if not outcomes[number].complete):
        scenario, designs = loaded[number], outcomes[number].designs
        keys = (*request.space(scenario)[1].searched, "dp")
        for other, best in bests.items():
            alike = loaded[other].cluster.chip == scenario.cluster.chip
            better = request.goal.rank(best) < min(map(request.goal.rank, designs))
            if alike and better and all(x.layout != best.layout for x in designs):
                only = request._replace(search={key: [best.row[key]] for key in keys})
                with suppress(ScenarioError):
                    designs += only.plan(scenario, Timer(math.inf, None)).designs


def _which(some: list[SweepPoint], variants: Sequence[SweepPoint]) -> str:
    """These variants, by the values that set them apart from the others if any do."""
    shared = {
        path: x for path, x in some[0].labels.items() if all(y.labels[path] == x for y in some)
    }
    alike = [x for x in variants if all(x.labels[path] == y for path, y in shared.items())]
    named = [SweepPoint(shared, ())] if len(alike) == len(some) else some
    return f"With {'; '.join(point.name for point in named)}"
