"""Student's confidence interval for a mean over seeds."""

from typing import Any

import numpy as np

_ROUNDING = 1e-12
"""An interval that is a smaller share of its mean comes from rounding, not from the seeds."""


def half_interval(mean: Any, standard_error: Any, count: Any, confidence: float) -> Any:
    """Half of its width, for numbers or for tables of them. Missing for fewer than two values."""
    from scipy.special import stdtrit

    half = standard_error * stdtrit(np.asarray(count, np.float64) - 1, (1 + confidence) / 2)
    return half * (half >= _ROUNDING * abs(mean))
