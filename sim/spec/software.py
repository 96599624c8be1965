"""A software profile: how a training stack behaves, and the constants that set its speed."""

from typing import Annotated, Literal

from pydantic import Field

from sim.spec.base import Sourced, Spec
from sim.spec.chip import Efficiency
from sim.spec.units import Bytes, Count, Factor, Number, Seconds

GradientPrecision = Literal["bf16", "fp16", "fp32"]
BucketSize = Annotated[Bytes, Field(gt=0)]
Split = Literal["even", "balanced"]

CALIBRATED = "-calibrated"
"""Ends the name of a profile that `calibrate` wrote. It is whole, and inherits nothing."""
FEWEST_RUNS = 4
"""Fewer runs than this cannot say where four steps in five fall, and validate nothing."""


class ServingGeneration(Spec):
    """The constants of inference that differ on one generation of chip."""

    matmul_efficiency: Efficiency | None = None
    attention_efficiency: Efficiency | None = None


class Generation(ServingGeneration):
    """The constants of kernels, where they differ on one generation of chip."""

    half_rate_side: Number | None = None
    kernel_launch: Seconds | None = None
    memory_efficiency: Efficiency | None = None
    elementwise_efficiency: Efficiency | None = None


class StepError(Spec):
    """Measured step times over predicted ones, on one chip. Four in five lie in this range."""

    low: Annotated[Number, Field(gt=0, le=1)]
    high: Annotated[Number, Field(ge=1)]
    runs: Count
    """How many measured runs the range rests on."""


class Serving(Spec):
    """A profile's behaviour and constants in inference. Those left out are as in training."""

    measured_on: tuple[str, ...] = ()
    """The chips whose serving times its constants were fitted to."""
    max_batch_tokens: Count = 8192
    """The most tokens that one iteration takes on, in jobs that do not say."""
    pads_cache: bool = False
    """Whether shapes are static, so that a request's KV cache is padded to its final length."""

    matmul_efficiency: Efficiency | None = None
    attention_efficiency: Efficiency | None = None
    generations: dict[str, ServingGeneration] = Field(default_factory=dict)
    memory_efficiency: Efficiency | None = None
    elementwise_efficiency: Efficiency | None = None
    half_rate_side: Number | None = None
    kernel_launch: Seconds | None = None
    layer_overhead: Seconds = 0.0
    """Added to every layer in every iteration."""
    iteration_overhead: Seconds = 0.0
    """Added once to every iteration: scheduling, sampling, and the round trip to the host."""


class Software(Sourced):
    """The default is ideal: peak rates, perfect fusion and no overheads."""

    name: str = "ideal"
    measured_on: dict[str, Count] = Field(default_factory=dict)
    """The chips whose step times it was fitted to, and the largest run that it has met on each."""
    errors: dict[str, StepError] = Field(default_factory=dict)
    """By chip, how far real steps were from predictions that had not seen them."""
    expert_errors: dict[str, StepError] = Field(default_factory=dict)
    """The same for mixtures of experts, which are predicted less well."""

    gradient_precision: GradientPrecision | None = None
    """The format in which gradients are summed and sent; by default that of the weights."""
    bucket_size: BucketSize = 256 * 2.0**20
    """The most gradient that one collective carries."""
    bucket_size_per_rank: Bytes = 0.0
    """Buckets grow to this much for each rank of their group, so that latency never dominates."""
    overlap_gradients: bool = True
    """Whether gradients are synchronised while the backward pass goes on."""
    prefetch: bool = False
    """Whether, under ZeRO 1 and 2, weights are gathered while the next forward pass goes on."""
    split: Split = "even"
    """How layers are divided among pipeline stages."""

    real_kernels: bool = False
    """Whether matmuls run at the chip's `sustained` rate, and `flash_attention` skips masked
    scores."""
    always_fuses_attention: bool = False
    """Whether the compiler keeps scores out of HBM even without `flash_attention`."""
    recomputes_output: bool = True
    """Whether full recomputation also repeats a layer's last matmul, whose output is unused."""
    fuses_accumulation: bool = True
    """Whether gradient accumulation is fused into the matmul that computes the gradients."""
    shares_dma: bool = False
    """Whether collectives move their bytes with the kernels' DMA engines, and go first there."""

    matmul_efficiency: Efficiency = 1.0
    """The share of the chip's rate that a very large matmul reaches."""
    narrow_efficiency: Efficiency = 1.0
    """A further factor for 8-bit and 4-bit formats, for their casting and scaling."""
    attention_efficiency: Efficiency = 1.0
    """The share of the chip's rate that the fused attention kernel reaches."""
    attention_backward: Annotated[Number, Field(gt=0)] = 2.0
    """How many times as long as its forward pass the fused kernel's backward pass takes."""
    generations: dict[str, Generation] = Field(default_factory=dict)
    """Other constants of kernels for chips of a `generation`."""
    half_rate_side: Number = 0.0
    """A matmul with one dimension this small, and the others large, runs at half the rate."""
    memory_efficiency: Efficiency = 1.0
    """The share of the HBM bandwidth that a kernel reaches."""
    elementwise_efficiency: Efficiency = 1.0
    """A further factor for kernels that do arithmetic on each value: norms, activations, sums."""
    elementwise_passes: Number = 0.0
    """The HBM traffic of norms, activations and sums: 1 with a kernel each, 0 if all fused away."""
    kernel_launch: Seconds = 0.0
    """Added to every kernel."""
    host_time_per_layer: Seconds = 0.0
    """The host's time to launch a layer's forward and backward kernels. No layer is faster."""
    host_time_per_peer: Seconds = 0.0
    """Added to `host_time_per_layer` for each tensor-parallel peer on the same host, if a replica
    spans the network."""
    host_time_per_routed_layer: Seconds = 0.0
    """Added to `host_time_per_layer` in a layer of experts, whose tokens are sorted and counted."""
    router_spread: Number = 0.0
    """Under `routing: learned`, the standard deviation of a rank's routed tokens, as a share."""
    step_overhead: Seconds = 0.0
    """Added once to each step: loading data, clipping gradients, logging."""
    tp_overlap: Factor = 0.0
    """The share of a layer's matmuls that can run beside its tensor-parallel collectives."""
    interference: Annotated[Factor, Field(lt=1)] = 0.0
    """The share of a rank's compute speed that a collective in the background takes."""
    memory_overhead: Number = 0.0
    """Fragmentation: extra memory, as a share of everything but the optimiser's state."""
    thrashing: Number = 0.0
    """The share by which compute slows when the allocator wants all of the memory. The slowdown
    sets in at 85%."""
    jitter: Factor = 0.0
    """The standard deviation of a rank's time from step to step. Steps wait for the slowest."""

    serving: Serving = Serving()
    """What differs in inference."""

    @property
    def is_ideal(self) -> bool:
        """Whether it stands for no real stack, whatever constants a scenario has changed."""
        return self.name == "ideal" and not (self.measured_on or self.errors)

    def on(self, generation: str | None) -> "Software":
        """The profile as it is on chips of one generation, with the sources that apply there."""
        if not self.generations:
            return self
        own = {name: x for name, x in self.generations.get(generation or "") or () if x is not None}
        sources = {
            path: source
            for path, source in self.sources.items()
            if path not in own and not path.startswith("generations.")
        }
        for name in own:
            if source := self.sources.get(f"generations.{generation}.{name}"):
                sources[name] = source
        return self.model_copy(update=own | {"generations": {}, "sources": sources})
