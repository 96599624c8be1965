"""Collectives: the priors of a library's constants, and the order in which they are fitted."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from sim.fabric.arrays import Bools, Floats
from sim.inputs.measurements.collective_runs import CollectiveRun
from sim.studies.calibrate.fitter import Constant, FitProblem, fit
from sim.studies.calibrate.kinds.collective_times import (
    CollectiveTimer,
    LibraryConstants,
    LibraryPath,
    is_share,
)
from sim.studies.calibrate.predictor import Predictor

LARGE_BYTES = 64 * 2**20
"""From this size up, bandwidth decides a training step, so these runs' errors count double."""
FEWEST_RUNS = 3
"""A constant is fitted only if this many runs depend on it."""
_NOISE = 0.08
_SPREAD = 0.8
_LEAST_SHARE = 1e-4
"""Far below what one channel of NCCL's LL protocol gets of a node's NICs."""
_COLUMNS = ("series", "source", "system", "op", "chips", "size_bytes", "time_s")


class CollectivePredictor(Predictor[LibraryPath]):
    """Runs on systems that share a library's constants.

    A fit begins at `start`, whose values are above 0, and leaves the constants in `keeps` as they
    are. The series on the `systems` can be held out.
    """

    def __init__(
        self,
        runs: Sequence[CollectiveRun],
        start: LibraryConstants | None = None,
        keeps: Collection[LibraryPath] = (),
        systems: Collection[str] = (),
    ) -> None:
        self.runs, self._start, self._keeps = runs, start or {}, keeps
        self.groups = [
            run.series if run.system in systems and run.fittable else None for run in runs
        ]
        self._timer = CollectiveTimer(runs)

    def typical(self, used: Bools) -> LibraryConstants:
        return dict(self._start)

    def fit(self, start: Mapping[LibraryPath, float], used: Bools) -> LibraryConstants:
        # Runs inside one domain go first, so that the network's delays are not put down to the
        # scale-up links.
        found: LibraryConstants = {}
        used = used & np.array([run.fittable for run in self.runs])
        for runs in (used & ~self._timer.networked, used & self._timer.networked):
            if runs.sum() >= FEWEST_RUNS:
                free = [path for path in start if path not in self._keeps and path not in found]
                found |= fit(self._problem({**start, **found}, free, used if found else runs))
        return found

    def compare(self, constants: Mapping[LibraryPath, float], wanted: Bools) -> pd.DataFrame:
        """`constants` replace all of the library's, unless there are none."""
        times, algorithms = self._timer.predict(dict(constants))
        frame = pd.DataFrame({name: [getattr(run, name) for run in self.runs] for name in _COLUMNS})
        errors = times / frame["time_s"] - 1
        frame = frame.assign(predicted_s=times, error=errors, algorithm=algorithms)
        return frame[wanted].reset_index(drop=True)

    def _problem(
        self, start: LibraryConstants, free: list[LibraryPath], used: Bools
    ) -> FitProblem[LibraryPath]:
        def predict(trials: Mapping[LibraryPath, Floats]) -> Floats:
            columns = {path: values[:, None] for path, values in trials.items()}
            count = len(next(iter(trials.values())))
            return self._timer.trial_times({**start, **columns}, count)[:, used]

        return FitProblem(
            {path: constant(path, start[path]) for path in free},
            predict,
            self._timer.measured[used],
            np.where(self._timer.sizes[used] >= LARGE_BYTES, _NOISE / 2, _NOISE),
            fewest_dependents=FEWEST_RUNS,
            many_minima=True,  # the fastest algorithm and protocol hide all the others
            guesses=self._slower_links(start, used),
        )

    def _slower_links(self, start: LibraryConstants, used: Bools) -> list[LibraryConstants]:
        """If the largest run is over twice as slow as predicted, guesses that blame a kind of link.

        Such a link is slow under every protocol, which no change of a single constant would show.
        """
        timer = self._timer
        largest = np.flatnonzero(used)[np.argmax(timer.sizes[used])]
        ratio = timer.trial_times(start, 1)[0, largest] / timer.measured[largest]
        hops = ("nic", "scale_up") if timer.networked[largest] else ("scale_up", "on_chip")
        return [
            {path: x * ratio for path, x in start.items() if path[2:] == ("efficiency", hop)}
            for hop in hops
            if ratio < 0.5
        ]


def constant(path: LibraryPath, prior: float) -> Constant:
    """The bounds and the spread of a constant whose fit starts at `prior`."""
    if not is_share(path):
        return Constant(prior, prior * np.exp(-12), prior * np.exp(12), _SPREAD)
    # An efficiency near 1 is far better known than a time, so its spread is up to ten times less.
    return Constant(prior, min(_LEAST_SHARE, 0.9 * prior), 1.0, _SPREAD / (1 + 9 * prior**3))
