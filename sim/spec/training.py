"""A training job."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sim.spec.base import Spec
from sim.spec.chip import VALUE_BYTES, Sparsity
from sim.spec.errors import ScenarioError
from sim.spec.job import BaseJob
from sim.spec.library import Algorithm
from sim.spec.model import Model, Width
from sim.spec.software import BucketSize, GradientPrecision, Software, Split
from sim.spec.units import Count, Index, Number, TokenCount

Axis = Literal["tp", "cp", "ep", "dp", "pp"]
GridAxis = Literal["tp", "cp", "dp", "pp"]
PipelineSchedule = Literal["1f1b", "gpipe", "zero_bubble"]
TrainingPrecision = Literal["bf16", "fp16", "fp8", "tf32", "fp32", "mxfp8", "mxfp4"]


class Parallel(Spec):
    """How a job is laid out. Degrees count ranks, and tp × cp × dp × pp is all of them."""

    tp: Count = 1
    """Tensor parallelism."""
    pp: Count = 1
    """Pipeline stages."""
    cp: Count = 1
    """Context parallelism."""
    ep: Count = 1
    """Expert parallelism. It regroups a stage's ranks, and needs no more of them."""
    dp: Count | None = None
    """Replicas; by default, what is left."""
    expert_tp: Count | None = None
    """Over how many ranks one expert is split; by default as much of `tp` as `ep` leaves."""
    zero: Annotated[Index, Field(le=3)] = 0
    """Shards the optimiser state (1), also the gradients (2), also the weights (3)."""
    sequence_parallel: bool = True
    """Whether `tp` also splits the norms and the residual stream, along the sequence."""
    schedule: PipelineSchedule = "1f1b"
    virtual_stages: Count = 1
    """How many chunks of layers each stage holds, interleaved."""
    split: Split | tuple[Index, ...] | None = None
    """How to divide layers among stages, or each chunk's layers; by default from `software`."""
    order: tuple[GridAxis, ...] = ("tp", "cp", "dp", "pp")
    """How ranks are numbered, fastest axis first."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if len(set(self.order)) < len(self.order):
            raise ScenarioError(
                "`order` names an axis twice. Name each once, like [tp, cp, dp, pp].", ("order",)
            )
        return self


class TrainingJob(BaseJob):
    """Steps of training one model."""

    kind: Literal["training"] = "training"
    model: Model
    """A catalog name, a Hugging Face config.json, or a mapping."""
    seq_len: Width
    global_batch: Count | None = None
    """Sequences in a step: a multiple of dp × micro_batch."""
    micro_batches: Count | None = None
    """Microbatches in a step of one replica, in place of `global_batch`."""
    micro_batch: Width = 1
    """Sequences in a microbatch."""
    parallel: Parallel = Parallel()
    steps: Count | None = None
    """By default 1 in a replay, and in a campaign as many as there is time for."""
    tokens: TokenCount | None = None
    """How many tokens to train on, such as `15T`, in place of `steps`."""
    precision: TrainingPrecision = "bf16"
    """The format of the matmuls. 8-bit and 4-bit formats apply to linear layers only."""
    gradient_precision: GradientPrecision | None = None
    """The format in which gradients are summed and sent; by default from `software`."""
    bucket_size: BucketSize | None = None
    """The most gradient that one collective carries; by default from `software`."""
    overlap_gradients: bool | None = None
    """Whether gradients are synchronised during the backward pass; by default from `software`."""
    prefetch: bool | None = None
    """Whether sharded weights are gathered beside compute; by default yes under ZeRO-3, and
    otherwise from `software`."""
    stochastic_rounding: bool = False
    """Whether the optimiser does without FP32 master weights."""
    sparsity: Sparsity | None = None
    """The pattern of sparse weights in the linear layers."""
    recompute: Literal["none", "selective", "full"] = "none"
    """What the backward pass computes again: nothing, attention scores, or whole layers."""
    flash_attention: bool = True
    routing_imbalance: Annotated[Number, Field(ge=1)] = 1.0
    """The busiest rank's expert tokens divided by the mean. Every rank pads to the busiest."""
    software: Software | None = None
    """By default, the system's."""
    algorithms: dict[Axis, Algorithm] = Field(default_factory=dict)
    """The collective algorithm of each parallel axis; by default `auto`."""
    check_memory: bool = True
    """Whether to refuse a layout that does not fit in memory."""

    @property
    def value_bytes(self) -> float:
        """The size of a weight or an activation. Narrower formats exist only inside matmuls."""
        return max(VALUE_BYTES[self.precision], 2)

    @property
    def optimiser_bytes(self) -> float:
        """For each parameter: Adam's two moments in FP32, and any master weight."""
        return 8 if self.stochastic_rounding or self.value_bytes == 4 else 12

    @model_validator(mode="after")
    def _check_algorithms(self) -> Self:
        if self.algorithms.get("pp", "auto") != "auto":
            raise ScenarioError(
                "a pipeline's sends go straight to the next stage, and take no algorithm. "
                "Leave out `pp`.",
                ("algorithms", "pp"),
            )
        return self

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.global_batch is None and self.micro_batches is None:
            raise ScenarioError(
                "give `global_batch` (sequences in a step) or `micro_batches` (for each replica)."
            )
        for one, other in (("global_batch", "micro_batches"), ("steps", "tokens")):
            if getattr(self, one) and getattr(self, other):
                raise ScenarioError(
                    f"`{one}` and `{other}` say the same thing. Keep one, and leave out the other "
                    "or set it to null.",
                    (other,),
                )
        return self
