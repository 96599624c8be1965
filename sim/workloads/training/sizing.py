"""What a campaign asks of a training job without replaying it."""

from sim.spec.cluster import Cluster
from sim.spec.training import TrainingJob
from sim.workloads.models.shapes import parameters


def checkpoint_bytes(job: TrainingJob, cluster: Cluster) -> float:
    """One copy of the weights and of the optimiser's state."""
    return parameters(job.model) * (job.value_bytes + job.optimiser_bytes)
