"""Draws the arrival times and lengths of an inference job's requests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.spec.inference import InferenceJob, Lengths, Spread
from sim.spec.streams import stream


class Demand(NamedTuple):
    """Requests as parallel arrays, in order of arrival. Lengths are in tokens."""

    arrival_s: NDArray[np.float64]
    prompt: NDArray[np.int64]
    output: NDArray[np.int64]

    @property
    def final(self) -> NDArray[np.int64]:
        """Each request's cached tokens when it ends. Its last output token is never cached."""
        return self.prompt + self.output - 1

    def share(self, index: int, among: int) -> "Demand":
        """The requests of server `index`, when they go round-robin to `among` servers."""
        mine = slice(index, None, among)
        return Demand(self.arrival_s[mine], self.prompt[mine], self.output[mine])


def draw(job: InferenceJob, seed: int) -> Demand:
    """The first request arrives at the job's start. Another `rate` only scales the same gaps."""
    requests, count = job.requests, job.requests.count
    gaps = np.ones(count - 1)
    if requests.arrivals == "poisson":
        gaps = stream(seed, f"arrivals {job.name}").exponential(size=count - 1)
    return Demand(
        job.start + np.concatenate([[0.0], np.cumsum(gaps)]) / (requests.rate or np.inf),
        _lengths(requests.prompt_tokens, count, stream(seed, f"prompts {job.name}")),
        _lengths(requests.output_tokens, count, stream(seed, f"outputs {job.name}")),
    )


def _lengths(lengths: Lengths, count: int, random: np.random.Generator) -> NDArray[np.int64]:
    if not isinstance(lengths, Spread):
        return np.resize(np.array(lengths, dtype=np.int64), count)
    variance = np.log1p((lengths.deviation / lengths.mean) ** 2)
    drawn = random.lognormal(np.log(lengths.mean) - variance / 2, np.sqrt(variance), count)
    return np.rint(drawn).clip(1, lengths.max).astype(np.int64)
