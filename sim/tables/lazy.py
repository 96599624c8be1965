"""A result's tables, each of which becomes a DataFrame when it is first read."""

from collections.abc import Callable, Iterator, Mapping

import pandas as pd

from sim.tables.columns import COLUMNS, TableData, frame

TableSource = pd.DataFrame | TableData | Callable[[], TableData]
"""A table, what `frame` makes one from, or a function that gives that."""


class Tables(Mapping[str, pd.DataFrame]):
    """Every table, by name. One that was not given is empty.

    Most runs of a sweep are read for one row, and `chips` alone can have millions.
    """

    def __init__(self, sources: Mapping[str, TableSource]) -> None:
        given = sources._sources if isinstance(sources, Tables) else sources
        self._sources: dict[str, TableSource] = {name: given.get(name, ()) for name in COLUMNS}

    def __getitem__(self, name: str) -> pd.DataFrame:
        table = self._sources[name]
        if not isinstance(table, pd.DataFrame):
            table = self._sources[name] = frame(name, table() if callable(table) else table)
        return table

    def __setitem__(self, name: str, source: TableSource) -> None:
        self._sources[name] = source

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)
