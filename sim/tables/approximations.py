"""The shortcuts that a run took and that can move its answer."""

from typing import NamedTuple


class Approximation(NamedTuple):
    """A row of the `approximations` table."""

    name: str
    """What docs/approximations.md lists it under."""
    job: str | None
    """None if it concerns every job."""
    detail: str
    """One sentence for the reader of the result, which also goes into its notes."""
