"""Each job's pace on the chips that it has now, with its faults and its neighbours.

Start in `model`. A training job (`placed_training`) is one or more islands (`placed_island`), each
anchored to a replay (`references`). An island's step is its critical path (`estimator`,
`slowest_sets`, `sized_step`). Its calls are timed (`call_times`, `slowed_cliques`, `faults`) on
routes that are found by outline (`cliques`, `placed_cliques`, `clique_counts`, `outlines`,
`outline_routes`, `routing`, `crossing`), and stretched where they share links (`trunk_loads`,
`contention`, `neighbours`). Under `reprice: always`, `replays` takes the place of all that.
`scaled` adds a forecast's errors.
"""
