"""A training job."""

from typing import Literal

from sim.spec.job import BaseJob


class TrainingJob(BaseJob):
    """Steps of training one model."""

    kind: Literal["training"] = "training"
