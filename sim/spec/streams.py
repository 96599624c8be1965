"""Named random streams, so that drawing more of one thing never moves another."""

import numpy as np


def stream(seed: int, name: str) -> np.random.Generator:
    """The generator for `name` under `seed`: the same in every process."""
    return np.random.default_rng([seed, *name.encode()])
