"""An inference job."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, WithJsonSchema, model_validator

from sim.spec.base import Spec
from sim.spec.chip import Precision
from sim.spec.errors import ScenarioError
from sim.spec.job import BaseJob
from sim.spec.library import Algorithm
from sim.spec.model import Model
from sim.spec.names import quote
from sim.spec.software import Software
from sim.spec.training import Parallel
from sim.spec.units import Bytes, Count, Number, parse, parse_number

MAX_REQUESTS = 2_000_000
MAX_TOKENS = 1 << 24

Tokens = Annotated[Count, Field(le=MAX_TOKENS)]

_RATE = re.compile(
    r"(.+?) ?(?:(?:r|q|req|reqs|requests?|quer(?:y|ies))? ?(?:/|per |an? ) ?([a-z]+)|hz|[rq]ps)",
    re.IGNORECASE,
)


def _per_second(value: Any) -> float:
    found = _RATE.fullmatch(" ".join(value.split())) if isinstance(value, str) else None
    try:
        period = parse("time", f"1 {found[2]}") if found and found[2] else 1.0
        return parse_number(found[1] if found else value) / period
    except ValueError:
        raise ValueError(f"{quote(value)} is not a rate. Write it like 20/s or 300/min.") from None


RequestRate = Annotated[
    float, Field(gt=0), BeforeValidator(_per_second), WithJsonSchema({"type": ["number", "string"]})
]
"""Requests a second."""


class Spread(Spec):
    """Lengths that are drawn from a log-normal distribution."""

    mean: Tokens
    deviation: Number
    """The standard deviation, in tokens."""
    max: Tokens = MAX_TOKENS
    """Longer draws are cut to this."""


def _form(lengths: Any) -> str:
    if isinstance(lengths, dict | Spread):
        return "spread"
    return "list" if isinstance(lengths, list | tuple) else "count"


Lengths = Annotated[
    Annotated[Tokens, Tag("count")]
    | Annotated[tuple[Tokens, ...], Field(min_length=1), Tag("list")]
    | Annotated[Spread, Tag("spread")],
    Discriminator(_form),
]
"""One length for all requests, a list that they take in turn, or a distribution."""


class Requests(Spec):
    """What a job is asked to serve."""

    count: Annotated[Count, Field(le=MAX_REQUESTS)]
    """How many requests there are, over all replicas."""
    prompt_tokens: Lengths
    """The length of a prompt."""
    output_tokens: Lengths
    """The length of an answer, its first token included."""
    rate: RequestRate | None = None
    """How fast they arrive, such as `20/s`; by default, all at once."""
    arrivals: Literal["poisson", "even"] = "poisson"
    """Whether the gaps between arrivals are random or equal."""

    @model_validator(mode="after")
    def _check_arrivals(self) -> Self:
        if self.arrivals == "even" and self.rate is None:
            raise ScenarioError("`arrivals` needs a `rate`, such as 20/s.", ("arrivals",))
        return self


class InferenceJob(BaseJob):
    """Replicas of one model that serve requests with continuous batching."""

    kind: Literal["inference"] = "inference"
    model: Model
    """A catalog name, a Hugging Face config.json, or a mapping."""
    requests: Requests
    """Their `count`, `prompt_tokens` and `output_tokens`, and any `rate`."""
    parallel: Parallel = Parallel()
    weight_precision: Precision = "bf16"
    """The format of the linear layers' weights. `int8` weights are widened before each matmul."""
    cache_precision: Literal["bf16", "fp16", "fp8", "int8", "fp32"] | None = None
    """The format of the KV cache; by default that of the activations."""
    max_batch: Count = 256
    """The most requests that one replica works on at once."""
    max_batch_tokens: Count | None = None
    """The most tokens in one iteration; longer prompts go in chunks. By default from `software`."""
    cache_size: Annotated[Bytes, Field(gt=0)] | None = None
    """The KV cache of one rank; by default all the memory that is left."""
    software: Software | None = None
    """By default, the system's."""
    algorithms: dict[Literal["tp", "ep"], Algorithm] = Field(default_factory=dict)
    """The collective algorithm of each parallel axis; by default `auto`."""
    check_memory: bool = True
    """Whether to refuse a layout that does not fit. If not, the KV cache never fills."""

    @model_validator(mode="after")
    def _check_servable(self) -> Self:
        if self.model.diffusion:
            raise ScenarioError(
                "a diffusion model generates no tokens, so it cannot be served. Use a language "
                "model.",
                ("model",),
            )
        if self.model.mtp_layers:
            raise ScenarioError(
                "speculative decoding is not simulated, so inference has no use for `mtp_layers`. "
                "Leave it out.",
                ("model", "mtp_layers"),
            )
        for key in ("cp", "zero", "shard", "schedule", "virtual_stages"):
            if getattr(self.parallel, key) != getattr(Parallel(), key):
                raise ScenarioError(
                    f"`{key}` is for training. Inference takes tp, pp, ep and dp: leave it out.",
                    ("parallel", key),
                )
        if self.parallel.split == "balanced":
            raise ScenarioError(
                "inference deals layers evenly, or as a list says. Leave `split` out, or give the "
                "layers of each stage.",
                ("parallel", "split"),
            )
        return self
