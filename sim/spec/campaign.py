"""Weeks of running: the scheduler, failures, checkpoints and recovery."""

from sim.spec.base import Spec
from sim.spec.units import Seconds


class CampaignKeys(Spec):
    """The keys of a job that a campaign reads."""

    user: str | None = None
    """Whose job this is."""


class Campaign(Spec):
    """Simulate weeks, in place of replaying steps."""

    duration: Seconds | None = None
    """How long to simulate; by default, until the last job ends."""
