"""Collectives: from one call to its load on each link and its latency.

`planner.Planner` is the entry point. `selection` picks an algorithm for each level of the fabric,
`hierarchy` composes them, `algorithms` give their phases of sends, `loads` routes the phases, and
`costs` adds the collective library's overheads. `execute` runs the same phases on real arrays.
"""
