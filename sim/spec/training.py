"""A training job."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from sim.spec.base import Spec
from sim.spec.chip import VALUE_BYTES, Sparsity
from sim.spec.errors import ScenarioError
from sim.spec.job import BaseJob
from sim.spec.library import Algorithm
from sim.spec.model import Model, Width
from sim.spec.names import choose, match
from sim.spec.software import BucketSize, GradientPrecision, Software, Split
from sim.spec.units import Count, Index, Number, TokenCount

Axis = Literal["tp", "cp", "ep", "dp", "pp"]
GridAxis = Literal["tp", "cp", "dp", "pp"]
PipelineSchedule = Literal["1f1b", "gpipe", "zero_bubble", "dualpipe_v"]
TrainingPrecision = Literal["bf16", "fp16", "fp8", "tf32", "fp32", "mxfp8", "mxfp4"]
Optimiser = Literal["adam", "muon"]
Recomputed = Literal["attention", "projections", "mlp", "experts"]
RECOMPUTED: tuple[Recomputed, ...] = get_args(Recomputed)

MAX_ISLANDS = 256
MAX_ROUND_STEPS = 100_000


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
    shard: Count | None = None
    """How many replicas ZeRO shards over; by default all. The shard groups all-reduce between
    them, as in HSDP."""
    sequence_parallel: bool = True
    """Whether `tp` also splits the norms and the residual stream, along the sequence."""
    schedule: PipelineSchedule = "1f1b"
    virtual_stages: Count = 1
    """How many chunks of layers each stage holds, interleaved. `dualpipe_v` always has two."""
    split: Split | tuple[Index, ...] | None = None
    """How to divide layers among stages, or each chunk's layers; by default from `software`."""
    order: tuple[GridAxis, ...] = ("tp", "cp", "dp", "pp")
    """How ranks are numbered, fastest axis first."""

    @property
    def stage_chunks(self) -> int:
        return 2 if self.schedule == "dualpipe_v" else self.virtual_stages

    @model_validator(mode="after")
    def _check_chunks(self) -> Self:
        if self.virtual_stages > self.stage_chunks:
            raise ScenarioError(
                f"`dualpipe_v` has 2 chunks on each stage, not {self.virtual_stages}. Leave out "
                "`virtual_stages`, or use 2.",
                ("virtual_stages",),
            )
        return self

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if len(set(self.order)) < len(self.order):
            raise ScenarioError(
                "`order` names an axis twice. Name each once, like [tp, cp, dp, pp].", ("order",)
            )
        return self


class TokenDispatch(Spec):
    """How tokens travel to their experts and back."""

    deduplicate: bool = False
    """Whether a token crosses the network only once for each scale-up domain that holds any of its
    experts, and is summed there on the way back."""
    max_domains: Count | None = None
    """The most domains that one token's experts lie in."""
    precision: TrainingPrecision | None = None
    """The format of the dispatch; by default that of the activations, which the combine keeps."""
    overlap: bool = False
    """Whether one microbatch's all-to-alls run beside another's compute."""


class Islands(Spec):
    """Parts of a job that train alone, and meet now and then, as in DiLoCo."""

    count: Annotated[Count, Field(le=MAX_ISLANDS)] | None = None
    """So many equal parts; by default, the job's part on each site."""
    sync_every: Annotated[Count, Field(le=MAX_ROUND_STEPS)]
    """The steps from one exchange of a fragment to its next."""
    bits: Annotated[Number, Field(gt=0, le=64)] = 16
    """What is sent for each parameter."""
    fragments: Count = 1
    """The equal parts of the model that are exchanged in turn, at even offsets."""
    overlap_steps: Index = 0
    """How many steps go on before a fragment's exchange is waited for."""

    @model_validator(mode="after")
    def _check_round(self) -> Self:
        every = self.sync_every
        if self.fragments > every:
            raise ScenarioError(
                f"{self.fragments:,} fragments cannot each have a step of their own in a round of "
                f"{every:,}. Use at most {every:,}, or raise `sync_every`.",
                ("fragments",),
            )
        if self.overlap_steps > every:
            raise ScenarioError(
                f"a fragment is sent again after {every:,} steps, so it cannot be waited for "
                f"{self.overlap_steps:,} later. Use at most {every:,}, or raise `sync_every`.",
                ("overlap_steps",),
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
    dispatch: TokenDispatch = Field(default_factory=TokenDispatch)
    """For a mixture of experts."""
    islands: Islands | None = None
    """Without it, all replicas sum their gradients in every step."""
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
    optimiser: Optimiser = "adam"
    """It may also be spelt `optimizer`."""
    stochastic_rounding: bool = False
    """Whether the optimiser does without FP32 master weights."""
    sparsity: Sparsity | None = None
    """The pattern of sparse weights in the linear layers."""
    recompute: Literal["none", "selective", "full"] | tuple[Recomputed, ...] = "none"
    """What the backward pass computes again: nothing, attention scores, whole layers, or a list of
    their parts."""
    flash_attention: bool = True
    routing: Literal["balanced", "learned"] = "balanced"
    """Whether every expert gets as many tokens, as when balance is forced or tokens are dropped,
    or as many as a real router sends it."""
    routing_imbalance: Annotated[Number, Field(ge=1)] = 1.0
    """The busiest rank's expert tokens divided by the mean. Every rank pads to the busiest."""
    software: Software | None = None
    """By default, the system's."""
    algorithms: dict[Axis, Algorithm] = Field(default_factory=dict)
    """The collective algorithm of each parallel axis; by default `auto`."""
    check_memory: bool = True
    """Whether to refuse a layout that does not fit in memory."""

    @property
    def fills_sites(self) -> bool:
        """Whether it has an island at each site, of as many whole replicas as there is room for."""
        sized = self.chips or isinstance(self.placement, tuple)
        return self.islands is not None and not (self.islands.count or sized)

    def steps_asked(self, step_tokens: int) -> int | None:
        """How many steps of so many tokens it asks for, if it gives `steps` or `tokens`."""
        return -(-self.tokens // step_tokens) if self.tokens else self.steps

    @property
    def value_bytes(self) -> float:
        """The size of a weight or an activation. Narrower formats exist only inside matmuls."""
        return max(VALUE_BYTES[self.precision], 2)

    @property
    def dispatch_bytes(self) -> float:
        """The size of a value in the experts' dispatch. In FP8, 128 share a scale of 4 bytes."""
        precision = self.dispatch.precision
        if precision is None:
            return self.value_bytes
        return VALUE_BYTES[precision] + (4 / 128 if precision == "fp8" else 0.0)

    @property
    def recomputed(self) -> tuple[Recomputed, ...]:
        """`recompute` as a list."""
        if isinstance(self.recompute, tuple):
            return self.recompute
        return {"none": (), "selective": RECOMPUTED[:1], "full": RECOMPUTED}[self.recompute]

    @model_validator(mode="before")
    @classmethod
    def _read_other_spelling(cls, data: Any) -> Any:
        """The later of the two spellings holds, so that either can override the other."""
        if not (isinstance(data, dict) and "optimizer" in data):
            return data
        # Checked here, so that an error has the line of the key as it is written.
        choose(data["optimizer"], get_args(Optimiser), "optimiser", ("optimizer",))
        return {"optimiser" if key == "optimizer" else key: value for key, value in data.items()}

    @field_validator("recompute", mode="before")
    @classmethod
    def _read_one_part(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) and match(value, RECOMPUTED) else value

    @field_validator("recompute")
    @classmethod
    def _sort_parts(cls, value: str | tuple[Recomputed, ...]) -> str | tuple[Recomputed, ...]:
        if isinstance(value, str):
            return value
        return tuple(part for part in RECOMPUTED if part in value) or "none"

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
