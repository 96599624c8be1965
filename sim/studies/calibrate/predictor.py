"""Measured runs that share one set of constants, and cross-validation over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic

import numpy as np
import pandas as pd

from sim.fabric.arrays import Bools
from sim.spec.base import Progress
from sim.studies.calibrate.fitter import ConstantName


class Predictor(ABC, Generic[ConstantName]):
    """What a kind of measurement supplies. `used` and `wanted` are masks over its runs."""

    groups: Sequence[str | None]
    """For each run, the group that it is held out with; None if it is never held out."""

    @abstractmethod
    def typical(self, used: Bools) -> dict[ConstantName, float]:
        """Starting values that come from no fit, for the constants that these runs may set."""

    @abstractmethod
    def fit(self, start: Mapping[ConstantName, float], used: Bools) -> dict[ConstantName, float]:
        """Those constants of `start` that these runs settle, by `fitter.fit`."""

    @abstractmethod
    def compare(self, constants: Mapping[ConstantName, float], wanted: Bools) -> pd.DataFrame:
        """A row for each wanted run, predicted with these constants in place of the present ones.

        Each measured time has the columns `predicted_s` and `error`, or, where a run has several,
        `predicted_NAME_s` and `NAME_error`. An error is predicted / measured - 1.
        """

    @property
    def all_runs(self) -> Bools:
        return np.ones(len(self.groups), np.bool_)

    def fit_afresh(self, used: Bools) -> dict[ConstantName, float]:
        """Constants that owe nothing to the present ones, which may have seen the other runs."""
        start = self.typical(used)
        return start | self.fit(start, used)

    def hold_out(self) -> pd.DataFrame:
        """Each group as a fit to the other groups predicts it, indexed by the runs' positions."""
        folds = []
        for group in dict.fromkeys(group for group in self.groups if group is not None):
            held = np.array([other == group for other in self.groups])
            frame = self.compare(self.fit_afresh(~held), held)
            folds.append(frame.set_axis(np.flatnonzero(held)))
        return pd.concat(folds).sort_index()


def compare_all(
    predictors: Iterable[Predictor[ConstantName]], cross_validated: bool
) -> pd.DataFrame:
    """Every run under the present constants and, if asked, held out too, in `held_out_` columns."""
    frames = []
    for predictor in predictors:
        frame = predictor.compare({}, predictor.all_runs)
        if cross_validated:
            held_out = predictor.hold_out()
            for error in map(str, held_out.filter(like="error")):
                time = error.removesuffix("error") + "s"
                frame[f"held_out_{time}"] = held_out[f"predicted_{time}"]
                frame[f"held_out_{error}"] = held_out[error]
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def ticker(progress: Progress | None, what: str, total: int) -> Callable[[], None]:
    """A function to call `total` times, which reports each call to `progress`."""
    done = 0

    def tick() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(what, done / total)

    return tick
