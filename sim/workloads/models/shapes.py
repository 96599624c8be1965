"""A model's layers as the weight matrices that one rank holds.

With no parallelism, the same layers give the model's parameter count and FLOPs. Sizes here count
values, not bytes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from sim.spec.model import Diffusion, Latent, Model, Vision


@dataclass(frozen=True)
class Cut:
    """How a layer is sharded over ranks. A size that does not divide evenly is padded."""

    tp: int = 1
    ep: int = 1
    expert_tp: int = 1
    sequence_parallel: bool = True
    imbalance: float = 1.0

    @property
    def stream(self) -> float:
        """The share of the tokens whose residual stream a rank holds."""
        return 1 / self.tp if self.sequence_parallel else 1.0

    def of(self, size: int) -> int:
        """One tensor-parallel rank's share of `size`, rounded up."""
        return -(-size // self.tp)


class Matrix(NamedTuple):
    """A weight matrix, or `copies` of one shape, such as one for each expert."""

    inputs: int
    outputs: int
    rows: float = 1.0
    """How many rows each copy multiplies for one token."""
    copies: int = 1
    narrow: bool = True
    """Whether 8-bit formats and sparsity apply to it."""
    per_sequence: bool = False
    """Whether `rows` is for a whole sequence instead."""


class Scores(NamedTuple):
    """The shape of core attention, softmax(QKᵀ)V, without its projections."""

    heads: int
    key_dim: int
    value_dim: int
    kv_values: int
    """The size of one token's keys and values."""
    cached_values: int
    """What a KV cache stores for one token: less than `kv_values` with latent attention."""
    causal: bool = True
    window: int | None = None
    windowed: float = 1.0
    """The share of layers that use the sliding window."""
    span: int | None = None
    """How many tokens attend to each other; by default the whole sequence."""

    def flops(self, queries: float, keys: float) -> float:
        return 2 * self.heads * queries * keys * (self.key_dim + self.value_dim)


@dataclass(frozen=True, eq=False)
class Part:
    """A sublayer, such as attention or the MLP, between two tensor-parallel collectives.

    Amounts are for one token.
    """

    name: str
    matrices: tuple[Matrix, ...] = ()
    vectors: int = 0
    """Its other parameters: norms, biases, embedding tables."""
    gathers: float = 0
    """The width of the input that every tensor-parallel rank needs whole."""
    reduces: float = 0
    """The width of the output that the tensor-parallel ranks sum."""
    moved: float = 0.0
    """The values that its elementwise kernels read and write in the forward pass."""
    kernels: int = 0
    """How many of those kernels it has."""
    kept: float = 0.0
    """The activations that are saved for the backward pass."""
    scores: Scores | None = None
    visits: float = 0.0
    """In routed experts, how many of them a token visits."""

    @cached_property
    def parameters(self) -> int:
        return self.vectors + sum(m.inputs * m.outputs * m.copies for m in self.matrices)


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    parts: tuple[Part, ...]
    checkpoint: float = 0.0
    """The activations saved for a token under full recomputation; 0 if it is never recomputed."""
    tokens: int | None = None
    """How many tokens it sees in a sequence, if not `seq_len`."""

    @cached_property
    def parameters(self) -> int:
        return sum(part.parameters for part in self.parts)

    @cached_property
    def expert_parameters(self) -> int:
        return sum(part.parameters for part in self.parts if part.visits)

    def product_flops(self, seq_len: int) -> float:
        """The FLOPs of the weight matrices in one sequence's forward pass."""
        tokens = self.tokens or seq_len
        return sum(
            2 * m.inputs * m.outputs * m.copies * m.rows * (1 if m.per_sequence else tokens)
            for part in self.parts
            for m in part.matrices
        )

    def flops(self, seq_len: int) -> float:
        """The FLOPs of one sequence's forward pass, counting masked attention scores too."""
        scores = (part.scores for part in self.parts if part.scores)
        attention = sum(s.flops(self.tokens or seq_len, s.span or seq_len) for s in scores)
        return self.product_flops(seq_len) + attention


@dataclass(frozen=True, eq=False)
class Stack:
    """A whole model. Identical layers are one object, so each is costed once."""

    entry: tuple[Layer, ...]
    """The embedding and any vision tower, which stay on the first stage."""
    blocks: tuple[Layer, ...]
    head: Layer
    tied: int = 0
    """The parameters that the head shares with the embedding. Both count them."""
    predictors: tuple[Layer, ...] = ()
    """The layers of multi-token prediction, which stay with the head."""

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (*self.entry, *self.blocks, *self.predictors, self.head)


def stack(model: Model, cut: Cut) -> Stack:
    """One rank's shard of every layer, whichever pipeline stage the layer is on."""
    if model.diffusion:
        return _diffusion_stack(model, model.diffusion, cut)
    each, remainder = divmod(model.extra_parameters, model.layers)
    attention = _attention(model, cut)
    attention = replace(attention, vectors=attention.vectors + each)
    dense = _block(model, cut, attention, _mlp(model, cut, model.dense_ffn or model.ffn))
    routed = _block(model, cut, attention, *_experts(model, cut)) if model.routed else dense
    blocks = tuple(
        routed if n > 0 and n % model.experts_every == 0 else dense
        for n in range(1 - model.dense_layers, model.layers + 1 - model.dense_layers)
    )
    hidden, vocab = model.hidden, cut.of(model.vocab)
    split, width = hidden if vocab else 0, model.embedding_dim or hidden
    widening = (Matrix(width, hidden, cut.stream, narrow=False),) * (width != hidden)
    narrowing = (Matrix(hidden, width, cut.stream, narrow=False),) * (width != hidden)
    tables = vocab * width + model.positions * hidden
    embedding = Part("embedding", widening, tables, reduces=split, moved=2 * hidden)
    # Multi-token prediction shares the head and the embedding, so the last stage needs both.
    uses, shared = 1 + model.mtp_layers, model.tied_embeddings or model.mtp_layers
    tied = vocab * width if shared else 0
    matrices = (*narrowing, Matrix(width, vocab, narrow=False)) if vocab else ()
    head = Part(
        "head",
        tuple(matrix._replace(rows=matrix.rows * uses) for matrix in matrices),
        _norm(model, hidden) * uses + remainder + (0 if model.tied_embeddings else tied),
        gathers=split * uses,
        moved=(2 * hidden * cut.stream + 6 * vocab) * uses,
        kernels=4 * uses,
        kept=(2 * hidden * cut.stream + 2 * vocab) * uses,  # the softmax is kept in FP32
    )
    tower = _tower(model, model.vision, cut) if model.vision else ()
    return Stack(
        (*tower, Layer("embedding", (embedding,))),
        blocks,
        Layer("head", (head,)),
        tied,
        (_joining(model, cut), routed) * model.mtp_layers,
    )


def parameters(model: Model) -> int:
    whole = stack(model, Cut())
    return sum(layer.parameters for layer in whole.layers) - whole.tied


def forward_flops(model: Model, seq_len: int) -> float:
    """The FLOPs of one sequence's forward pass, counting masked attention scores too."""
    layers = stack(model, Cut()).layers
    return sum(layer.flops(seq_len) * layers.count(layer) for layer in dict.fromkeys(layers))


def _norm(model: Model, width: int) -> int:
    if model.diffusion:
        return 0  # its modulation gives the scale and the shift
    return width * (2 if "norm" in model.biases else 1)


def _block(model: Model, cut: Cut, *parts: Part) -> Layer:
    return Layer("layer", parts, model.hidden * cut.stream)


def _joining(model: Model, cut: Cut) -> Layer:
    """What leads into a layer of multi-token prediction (DeepSeek-V3, section 2.2).

    It embeds the next token, norms that and the residual stream, and projects the two into one.
    """
    hidden, stream = model.hidden, model.hidden * cut.stream
    projection = Part(
        "mtp_projection",
        (Matrix(2 * hidden, hidden, cut.stream),),
        2 * _norm(model, hidden),
        reduces=hidden,
        moved=2 * hidden + 4 * stream,
        kernels=3,
        kept=4 * stream,
    )
    return Layer("mtp_projection", (projection,))


def _residual(model: Model, cut: Cut, inner: Part) -> Part:
    """`inner` with a norm before it and the residual addition after it."""
    stream = model.hidden * cut.stream
    return replace(
        inner,
        vectors=inner.vectors + _norm(model, model.hidden),
        moved=inner.moved + 5 * stream,
        kernels=inner.kernels + 2,
        kept=inner.kept + 2 * stream,
    )


def _attention(model: Model, cut: Cut) -> Part:
    hidden, dim, heads = model.hidden, model.key_dim, cut.of(model.heads)
    if model.latent:
        value_dim = model.latent.value_dim or dim
        kv_values, cached = heads * (dim + value_dim), model.latent.kv_rank + model.latent.rope_dim
        matrices = _latent_projections(model, model.latent, cut)
        latents = model.latent.kv_rank + (model.latent.q_rank or 0)
    else:
        value_dim, latents = dim, 0
        kv_values = cached = 2 * cut.of(model.key_heads) * dim
        matrices = [Matrix(hidden, heads * dim + kv_values)]
    qkv = heads * dim + kv_values
    biases = qkv * ("qkv" in model.biases) + hidden * ("output" in model.biases)
    every = model.full_attention_every
    inner = Part(
        "attention",
        (*matrices, Matrix(heads * value_dim, hidden)),
        biases + latents + 2 * dim * model.qk_norm,
        gathers=hidden,
        reduces=hidden,
        moved=2 * qkv * (1 + model.qk_norm),
        kernels=1 + model.qk_norm,
        kept=qkv + heads * value_dim + 2 * latents * cut.stream,
        scores=Scores(
            heads,
            dim,
            value_dim,
            kv_values,
            cached,
            causal=not model.diffusion,
            window=model.window,
            windowed=1 - 1 / every if every else 1.0,
        ),
    )
    return _residual(model, cut, inner)


def _latent_projections(model: Model, latent: Latent, cut: Cut) -> list[Matrix]:
    """The down-projections, which every rank holds whole, and its heads' up-projections."""
    heads, dim = cut.of(model.heads), model.key_dim
    down = latent.kv_rank + latent.rope_dim + (latent.q_rank or 0)
    return [
        Matrix(model.hidden, down, cut.stream),
        Matrix(latent.q_rank or model.hidden, heads * dim),
        Matrix(latent.kv_rank, heads * (dim - latent.rope_dim + (latent.value_dim or dim))),
    ]


def _feed_forward(model: Model, name: str, width: int, rows: float = 1, copies: int = 1) -> Part:
    hidden, up = model.hidden, width * (2 if model.gated else 1)
    return Part(
        name,
        (Matrix(hidden, up, rows, copies), Matrix(width, hidden, rows, copies)),
        (up + hidden) * copies * ("mlp" in model.biases),
        gathers=hidden,
        reduces=hidden,
        moved=(up + width) * rows * copies,
        kernels=1,
        kept=(up + width) * rows * copies,
    )


def _mlp(model: Model, cut: Cut, ffn: int) -> Part:
    return _residual(model, cut, _feed_forward(model, "mlp", cut.of(ffn)))


def _experts(model: Model, cut: Cut) -> list[Part]:
    """The router, any shared experts and the routed ones. A rank routes 1/tp of the tokens."""
    scoring = Matrix(model.hidden, model.experts, 1 / cut.tp, narrow=False)
    parts = [_residual(model, cut, Part("router", (scoring,), kernels=4))]
    if model.shared_experts:
        width = cut.of(model.shared_experts * model.ffn)
        parts.append(_feed_forward(model, "shared_experts", width))
    held = model.experts // cut.ep
    visits = (model.top_k or 1) * cut.imbalance
    arrivals = visits * cut.expert_tp / cut.tp
    width = -(-model.ffn // cut.expert_tp)
    routed = _feed_forward(model, "experts", width, arrivals / held, held)
    sorting = arrivals * model.hidden
    routed = replace(
        routed,
        visits=visits,
        moved=routed.moved + 4 * sorting,
        kernels=routed.kernels + 4,
        kept=routed.kept + sorting,
    )
    return [*parts, routed]


def _tower(model: Model, vision: Vision, cut: Cut) -> tuple[Layer, ...]:
    encoder = Model.model_construct(
        layers=vision.layers,
        hidden=vision.hidden,
        heads=vision.heads,
        ffn=vision.ffn,
        vocab=0,
        gated=vision.gated,
        biases=("qkv", "output", "mlp", "norm"),
    )
    attention = _attention(encoder, cut)
    assert attention.scores
    scores = attention.scores._replace(causal=False, span=vision.patches)
    parts = (replace(attention, scores=scores), _mlp(encoder, cut, vision.ffn))
    merged, rows = vision.hidden * vision.merge, 1 / vision.merge
    widths = (*(vision.projector_widths or (merged, merged)), model.hidden)
    # As in an MLP, tensor parallelism splits every second width.
    held = [cut.of(width) if index % 2 else width for index, width in enumerate(widths)]
    projector = Part(
        "projector",
        tuple(Matrix(*shape, rows, vision.projectors) for shape in pairwise(held)),
        gathers=vision.hidden,
        reduces=model.hidden * rows,
        kept=vision.projectors * (vision.hidden * cut.stream + 2 * sum(held[1:-1]) * rows),
    )
    patching = Part("patches", (Matrix(vision.patch_values, vision.hidden, cut.stream),))
    tokens = vision.images * vision.patches
    return (
        Layer("patches", (patching,), tokens=tokens),
        *[Layer("vision", parts, vision.hidden * cut.stream, tokens)] * vision.layers,
        Layer("projector", (projector,), tokens=tokens),
    )


def _diffusion_stack(model: Model, diffusion: Diffusion, cut: Cut) -> Stack:
    hidden = model.hidden

    each, remainder = divmod(model.extra_parameters, model.layers)

    def per_sequence(name: str, *shapes: tuple[int, int], vectors: int = each) -> Part:
        matrices = (Matrix(i, cut.of(o), narrow=False, per_sequence=True) for i, o in shapes)
        return Part(name, tuple(matrices), vectors)

    def doubled(part: Part) -> Part:
        """`part` with one set of weights for image tokens and another for text tokens."""
        matrices = (m._replace(rows=m.rows / 2, copies=2 * m.copies) for m in part.matrices)
        return replace(part, matrices=tuple(matrices), vectors=2 * part.vectors)

    def image_only(part: Part, keep: int = 0) -> Part:
        """`part` without the text's weights, but for its first `keep` matrices."""
        halved = (m._replace(rows=m.rows / 2) for m in part.matrices[keep:])
        return replace(part, matrices=(*doubled(part).matrices[:keep], *halved))

    attention = _attention(model, cut)
    rest = _experts(model, cut) if model.routed else [_mlp(model, cut, model.ffn)]
    modulation = per_sequence("modulation", (hidden, 12 * hidden))
    joint = _block(model, cut, modulation, *map(doubled, (attention, *rest)))
    joints = [joint] * diffusion.joint_layers
    if joints and not diffusion.text_output:
        vectors = 2 * attention.vectors - hidden * ("output" in model.biases)
        reading = replace(image_only(attention, keep=-1), vectors=vectors)
        modulation = per_sequence("modulation", (hidden, 8 * hidden))
        joints[-1] = _block(model, cut, modulation, reading, *map(image_only, rest))
    if diffusion.parallel_blocks and not model.routed:
        attention, rest = replace(attention, reduces=0), [replace(rest[0], gathers=0)]
    modulation = per_sequence(
        "modulation", (hidden, (3 if diffusion.parallel_blocks else 6) * hidden)
    )
    single = _block(model, cut, modulation, attention, *rest)
    embedders = [shape for n in diffusion.conditions for shape in ((n, hidden), (hidden, hidden))]
    inputs = (Matrix(diffusion.channels + diffusion.text_dim, hidden, cut.stream, narrow=False),)
    outputs = (Matrix(hidden, diffusion.channels, cut.stream, narrow=False),)
    first = per_sequence("modulation", *embedders, vectors=0)
    last = per_sequence("modulation", (hidden, 2 * hidden), vectors=remainder)
    return Stack(
        (Layer("embedding", (first, Part("embedding", inputs))),),
        (*joints, *[single] * (model.layers - diffusion.joint_layers)),
        Layer("head", (last, Part("head", outputs))),
    )
