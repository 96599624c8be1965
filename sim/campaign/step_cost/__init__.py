"""Each job's pace on the chips that it has now, with its faults and its neighbours.

Start in `model`. A training job's step is its critical path (`estimator`, `slowest_sets`,
`sized_step`). Its calls are timed (`call_times`, `slowed_cliques`, `faults`) on routes that are
found by outline (`cliques`, `placed_cliques`, `clique_counts`, `outlines`, `outline_routes`,
`routing`), and stretched where they share links (`trunk_loads`, `contention`, `neighbours`).
Under `reprice: always`, `replays` takes the place of all that. `scaled` adds a forecast's errors.
"""
