"""The kinds of job."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Tag

from sim.spec.inference import InferenceJob
from sim.spec.job import BaseJob
from sim.spec.library import Algorithm, CollectiveOp
from sim.spec.service import ServiceJob
from sim.spec.trace import TraceJob
from sim.spec.training import TrainingJob
from sim.spec.units import Bytes, Count, Index, Seconds


class CollectiveJob(BaseJob):
    """One collective over all of the job's ranks."""

    kind: Literal["collective"] = "collective"
    op: CollectiveOp
    size: Bytes
    """The whole buffer, as nccl-tests and nccom-test count it."""
    algorithm: Algorithm = "auto"
    repeat: Count = 1
    """How many times it runs, back to back."""


class TransferJob(BaseJob):
    """Background traffic from one chip to another. It holds no chips."""

    kind: Literal["transfer"] = "transfer"
    source: Index
    target: Index
    size: Bytes

    def chips_held(self, cluster_chips: int) -> int:
        return 0


class FixedJob(BaseJob):
    """Work that takes a known time undisturbed, and can be checkpointed at any instant."""

    kind: Literal["fixed"] = "fixed"
    runtime: Seconds


def _kind(job: Any) -> Any:
    return job.get("kind", "training") if isinstance(job, dict) else getattr(job, "kind", None)


Job = Annotated[
    Annotated[TrainingJob, Tag("training")]
    | Annotated[CollectiveJob, Tag("collective")]
    | Annotated[TransferJob, Tag("transfer")]
    | Annotated[FixedJob, Tag("fixed")]
    | Annotated[ServiceJob, Tag("service")]
    | Annotated[InferenceJob, Tag("inference")]
    | Annotated[TraceJob, Tag("trace")],
    Discriminator(_kind),
]
