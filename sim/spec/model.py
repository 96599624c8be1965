"""The shape of a model."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sim.spec.base import Sourced, Spec
from sim.spec.errors import ScenarioError
from sim.spec.units import Count, Index, parse_count

MAX_LAYERS = 10_000
Layers = Annotated[Count, Field(le=MAX_LAYERS)]
Width = Annotated[Count, Field(le=1 << 32)]


class Latent(Spec):
    """Latent attention: queries, keys and values pass through narrow projections."""

    kv_rank: Width
    """The width of the latent from which keys and values are made."""
    q_rank: Width | None = None
    """The same for queries; without it they are projected directly."""
    rope_dim: Index = 0
    """The part of `head_dim` that carries positions. All heads share that part of the key."""
    value_dim: Width | None = None
    """The width of a head's values; by default `head_dim`."""


class Vision(Spec):
    """A vision transformer whose output joins the language model's tokens."""

    layers: Layers
    hidden: Width
    heads: Width
    ffn: Width
    gated: bool = False
    patch_values: Width = 3 * 14 * 14
    """The numbers in one patch: channels × frames × height × width."""
    merge: Width = 1
    """How many patches become one token of the language model."""
    projectors: Layers = 1
    """How many projectors lead into the language model."""
    projector_widths: Annotated[tuple[Width, ...], Field(max_length=16)] = ()
    """The input width of each of a projector's matrices; by default two of `hidden × merge`."""
    patches: Width = 1024
    """The patches in one image."""
    images: Width = 1
    """The images in one sequence. `seq_len` includes their tokens."""


class Diffusion(Spec):
    """A diffusion transformer: no vocabulary, no mask, and layers modulated by the time step."""

    channels: Width
    """The numbers in one patch of the latent image."""
    text_dim: Index = 0
    """The width of the text encoder's output."""
    joint_layers: Index = 0
    """How many of the first layers have one set of weights for the image and one for the text."""
    parallel_blocks: bool = False
    """Whether the other layers run attention and the MLP from one modulated input."""
    text_output: bool = True
    """False if the last joint layer only reads the text: it has no MLP or projection for it."""
    conditions: tuple[Width, ...] = (256,)
    """The width of each vector that conditions the model: time step, guidance, pooled text."""


class Model(Sourced):
    """A transformer."""

    name: str = "model"
    layers: Layers
    hidden: Width
    heads: Width
    kv_heads: Width | None = None
    """By default `heads`."""
    head_dim: Width | None = None
    """By default `hidden` over `heads`."""
    ffn: Width
    """The MLP's inner width; in a mixture of experts, one expert's."""
    vocab: Annotated[Index, Field(le=1 << 32)]
    gated: bool = True
    """Whether the MLP has three matrices, as in SwiGLU, or two."""
    tied_embeddings: bool = False
    embedding_dim: Width | None = None
    """The embedding's width, if it is projected to `hidden` and back."""
    positions: Index = 0
    """How many learned position embeddings it has."""
    biases: tuple[Literal["qkv", "output", "mlp", "norm"], ...] = ()
    """Which projections and norms have a bias."""
    qk_norm: bool = False
    """Whether each head's queries and keys are normalised."""
    window: Width | None = None
    """The sliding window: how many tokens a token attends to. By default, all before it."""
    full_attention_every: Count | None = None
    """One layer in this many has full attention in place of the `window`."""
    latent: Latent | None = None
    extra_parameters: Annotated[int, BeforeValidator(parse_count)] = 0
    """Parameters that the other keys miss, such as more norms; negative if they count too many.
    They are spread over the layers, and are stored and synchronised but take no FLOPs."""
    mtp_layers: Annotated[Index, Field(le=MAX_LAYERS)] = 0
    """Multi-token prediction: how many more layers each predict one token further ahead."""

    experts: Annotated[Index, Field(le=1 << 32)] = 0
    """The routed experts in a layer; 0 or 1 for a dense model."""
    top_k: Index | None = None
    """How many of them each token visits."""
    shared_experts: Index = 0
    """Experts that every token visits, each `ffn` wide."""
    dense_layers: Index = 0
    """How many of the first layers have no experts."""
    experts_every: Count = 1
    """After those, one layer in this many has experts."""
    dense_ffn: Width | None = None
    """The MLP's width in layers without experts; by default `ffn`."""

    vision: Vision | None = None
    diffusion: Diffusion | None = None

    @property
    def key_heads(self) -> int:
        return self.kv_heads or self.heads

    @property
    def key_dim(self) -> int:
        return self.head_dim or self.hidden // self.heads

    @property
    def routed(self) -> bool:
        """Whether it is a mixture of experts."""
        return self.experts > 1

    @model_validator(mode="after")
    def _check_attention(self) -> Self:
        if self.head_dim is None and self.hidden % self.heads:
            raise ScenarioError(
                f"{self.heads} heads do not divide hidden {self.hidden}. Give `head_dim`.",
                ("heads",),
            )
        if self.heads % self.key_heads:
            raise ScenarioError(
                f"kv_heads {self.kv_heads} must divide the {self.heads} heads.", ("kv_heads",)
            )
        if self.latent and self.latent.rope_dim > self.key_dim:
            raise ScenarioError(
                f"rope_dim {self.latent.rope_dim} is a part of head_dim, which is only "
                f"{self.key_dim}. Give the whole width of a key as `head_dim`.",
                ("latent", "rope_dim"),
            )
        if self.extra_parameters < -(most := self.layers * self.hidden * self.key_dim):
            raise ScenarioError(
                f"it is for small corrections, and may take away at most {most:,} parameters "
                "here. Change the model's shape instead.",
                ("extra_parameters",),
            )
        if self.full_attention_every and not self.window:
            raise ScenarioError(
                "`full_attention_every` needs a `window`.", ("full_attention_every",)
            )
        return self

    @model_validator(mode="after")
    def _check_experts(self) -> Self:
        if self.routed and not 1 <= (self.top_k or 0) <= self.experts:
            raise ScenarioError(
                f"give `top_k`, from 1 to {self.experts}: how many experts each token visits.",
                ("top_k",) if self.top_k is not None else ("experts",),
            )
        for key, unused in _WITHOUT_EXPERTS.items():
            if not self.routed and getattr(self, key) not in unused:
                raise ScenarioError(f"`{key}` needs `experts`, at least 2.", (key,))
        if self.routed and self.dense_layers + self.experts_every > self.layers:
            raise ScenarioError(
                f"dense_layers {self.dense_layers} and experts_every {self.experts_every} leave "
                f"none of the {self.layers} layers with experts. Lower them, or add layers.",
                ("layers",),
            )
        return self

    @model_validator(mode="after")
    def _check_prediction(self) -> Self:
        if self.mtp_layers and not self.vocab:
            raise ScenarioError(
                "`mtp_layers` predict tokens, but the model has `vocab: 0`. Leave it out.",
                ("mtp_layers",),
            )
        return self

    @model_validator(mode="after")
    def _check_diffusion(self) -> Self:
        if self.diffusion and (self.vocab or self.vision):
            raise ScenarioError(
                "a diffusion model has no vocabulary and no vision tower. Give `vocab: 0` and "
                "leave out `vision`.",
                ("diffusion",),
            )
        if self.diffusion and self.diffusion.joint_layers > self.layers:
            raise ScenarioError(
                f"joint_layers {self.diffusion.joint_layers} are counted among the model's "
                f"{self.layers} layers. Raise `layers`.",
                ("diffusion", "joint_layers"),
            )
        return self


_WITHOUT_EXPERTS: dict[str, tuple[int | None, ...]] = {
    "top_k": (None, 0, 1),
    "shared_experts": (0,),
    "dense_layers": (0,),
    "experts_every": (1,),
    "dense_ffn": (None,),
}
