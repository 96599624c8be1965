"""What of a layer the backward pass computes again, and so need not be saved for it."""

from functools import lru_cache
from typing import NamedTuple

from sim.spec.training import Recomputed, TrainingJob
from sim.workloads.models.shapes import Layer, Part

_NAMED_AS: dict[str, Recomputed] = {
    "attention": "projections",
    "mlp": "mlp",
    "router": "experts",
    "shared_experts": "experts",
    "experts": "experts",
}
"""The word in `recompute` that covers each part of a layer. `attention` covers only the scores."""


class Recomputation(NamedTuple):
    scores: bool = False
    parts: tuple[Part, ...] = ()
    """Those whose products are repeated, with their collectives."""
    whole: bool = False
    """Whether that is all of the layer, which is then run again in one go."""

    def kept(self, layer: Layer) -> float:
        """The values that the layer saves for a token, apart from those of attention's scores."""
        if self.whole:
            return layer.checkpoint
        values = sum(part.kept for part in layer.parts if part not in self.parts)
        values += layer.checkpoint * len({_NAMED_AS[part.name] for part in self.parts})  # inputs
        outputs = (part.scores for part in self.parts if part.scores and not self.scores)
        return values + sum(scores.heads * scores.value_dim for scores in outputs)


def recomputation(job: TrainingJob, layer: Layer) -> Recomputation:
    return _recomputation(job.recomputed, layer) if layer.checkpoint else Recomputation()


@lru_cache(maxsize=1024)
def _recomputation(named: tuple[Recomputed, ...], layer: Layer) -> Recomputation:
    words = {part: _NAMED_AS[part.name] for part in layer.parts if part.name in _NAMED_AS}
    if {"attention", *words.values()} <= set(named):
        return Recomputation(True, layer.parts, True)
    return Recomputation("attention" in named, tuple(x for x in words if words[x] in named))
