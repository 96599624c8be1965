"""A scenario, with every name and file resolved."""

from typing import Literal

from sim.spec.base import Spec
from sim.spec.campaign import Campaign
from sim.spec.cluster import Cluster
from sim.spec.faults import Fault
from sim.spec.jobs import Job
from sim.spec.units import Count, Index, Share

Method = Literal["auto", "unfolded", "folded", "banded"]


class Scenario(Spec):
    """A cluster, the jobs on it, and how to simulate them."""

    name: str = "scenario"
    seed: Index = 0
    """Seeds everything that is drawn at random."""
    cluster: Cluster
    jobs: tuple[Job, ...] = ()
    method: Method = "auto"
    """How chips are gathered into cohorts."""
    bands: Count = 8
    """How many bands each job gets when it is banded."""
    variation: Share = 0.0
    """The standard deviation of chip speed, drawn once for each chip."""
    faults: tuple[Fault, ...] = ()
    campaign: Campaign | None = None
    timeline_ranks: tuple[Index, ...] | None = None
    """The ranks of each job that the timeline follows; by default one of each stage, up to 16."""
