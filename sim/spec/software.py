"""A training stack's defaults and the few constants that describe its speed."""

from sim.spec.base import Sourced


class Software(Sourced):
    """The default is ideal: peak rates and no overheads."""

    name: str = "ideal"
