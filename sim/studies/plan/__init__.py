"""Which layout, how many chips and which variant are fastest or cheapest, within any limits.

`one.py` plans a single scenario, and `variants.py` one for each combination of `vary`. `space.py`
lists the layouts, `bounds.py` rules most of them out, and `search.py` replays the rest. Under a
limit, `sizes.py` repeats that for each number of chips. `rows.py` turns a layout's step into a row
for the whole job, and `goal.py` ranks the rows.
"""

import datetime
from collections.abc import Iterator

import pandas as pd

from sim.inputs.scenarios import loading
from sim.inputs.scenarios.loading import Overrides, ScenarioSource
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.units import parse, parse_count
from sim.studies.plan.goal import read_goal
from sim.studies.plan.limits import positive, read_limits
from sim.studies.plan.one import NO_PRICE, PlanRequest
from sim.studies.plan.rows import as_table
from sim.studies.plan.search import Timer
from sim.studies.plan.space import SearchKeys
from sim.studies.plan.variants import plan_variants, varied_keys
from sim.studies.sweep.points import Grid, check_paths, grid_points
from sim.tables.costs import is_priced

MAX_VARIANTS = 1000


def plan(
    source: ScenarioSource,
    search: SearchKeys = None,
    *,
    deadline: str | datetime.date | datetime.timedelta | None = None,
    max_power: str | None = None,
    budget: str | float | None = None,
    objective: str = "time",
    vary: Grid | None = None,
    overrides: Overrides | None = None,
    job: str | None = None,
    top: int | None = 10,
    seeds: int = 1,
    time_limit: str | None = "45 s",
    progress: Progress | None = None,
) -> pd.DataFrame:
    """The `top` layouts of a training job that fit in memory, best first.

    `search` lists the keys to vary, or maps them to the values to try; by default, all but
    `order`, `schedule`, `expert_tp`, `shard` and `global_batch`. The `objective` is `time`, or the
    `cost` of a token. `vary` maps dotted paths to lists of values: each combination is planned,
    and the paths become columns.

    With a limit the number of chips and spares is searched too: the best row has the fewest chips
    that meet `deadline` or, without one, is the fastest within `max_power` and `budget`, on each
    of `seeds` draws of the failures. By `cost` it is the cheapest. If nothing meets the limits, the
    table is empty.

    `attrs["notes"]` has the caveats, and `attrs["complete"]` is false if
    `time_limit` cut the search short.
    """
    scenario = loading.load(source, overrides)
    variants = grid_points(vary) if vary else []
    if len(variants) > MAX_VARIANTS:
        raise ScenarioError(
            f"`vary` has {len(variants):,} combinations, and each needs a search of its own; the "
            f"limit is {MAX_VARIANTS:,}. Vary fewer values, or `sweep` one layout over them."
        )
    goal = read_goal(objective, read_limits(scenario, deadline, max_power, budget), bool(variants))
    timer = Timer(positive("time_limit", time_limit, lambda x: parse("time", x)), progress)
    most = int(min(positive("top", top, parse_count), 1e9))
    seeds = int(positive("seeds", 1 if seeds is None else seeds, parse_count))
    request = PlanRequest(
        list(search) if isinstance(search, Iterator) else search, goal, job, most, seeds
    )
    with loading.placing_errors(scenario):
        index, _ = request.space(scenario)
        request = request._replace(held=varied_keys(scenario, index, variants))
        searched = request.space(scenario)[1].searched
        if goal.by_cost and not variants and not is_priced(scenario.cluster):
            raise ScenarioError(NO_PRICE, ("cluster",))
    if variants:
        check_paths(scenario, variants)
        designs, notes, complete = plan_variants(scenario, variants, request, timer)
    else:
        designs, notes, complete = request.plan(scenario, timer)
        designs = designs[:most]
    table = as_table(designs, searched, list(variants[0].labels) if variants else [])
    table.attrs = {"notes": notes, "complete": complete}
    return table
