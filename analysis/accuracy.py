"""Plots predicted against measured step times, each model held out of its own fit.

ultrasim validate --only training --only layouts --cross-validate --out errors
python analysis/accuracy.py errors docs/images/accuracy.png
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

PANELS = {"training": "Published runs of five stacks", "layouts": "Layouts of two models, Nanotron"}
MARKERS = "osD^vP"


def draw(axes: Axes, runs: pd.DataFrame, by: pd.Series, title: str) -> None:
    ends = pd.Series([0.3, 130.0])
    axes.fill_between(ends, ends * 0.9, ends * 1.1, color="0.88", label="within 10%", linewidth=0)
    for marker, (label, group) in zip(MARKERS, runs.groupby(by, sort=False), strict=False):
        error = group["held_out_error"].abs().mean()
        points = group["step_time_s"], group["held_out_s"]
        axes.scatter(*points, s=16, marker=marker, alpha=0.75, label=f"{label}: {error:.1%}")
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, aspect="equal", title=title)
    axes.set(xlabel="measured step (s)", ylabel="predicted step (s)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.legend(title="mean error", frameon=False, loc="upper left", alignment="left")
    axes.spines[["top", "right"]].set_visible(False)


def main(errors: Path, picture: Path) -> None:
    figure, panels = plt.subplots(1, 2, figsize=(10, 5.2), layout="constrained")
    for axes, (table, title) in zip(panels, PANELS.items(), strict=True):
        runs = pd.read_csv(errors / f"{table}-errors.csv")
        layers = runs["model"].str.split().str[0] + " layers"
        draw(axes, runs, runs["source"] if table == "training" else layers, title)
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
