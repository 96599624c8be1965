"""Draws docs/images/rainier-step.png: one step on Project Rainier, a rank of each stage."""

import io
from pathlib import Path

from PIL import Image

import sim

if __name__ == "__main__":
    result = sim.run("rainier")
    ax, drawn = result.plot.timeline(), io.BytesIO()
    title = f"One training step on Project Rainier's {result.summary['chips']:,} chips"
    ax.set_title(title, loc="left", weight="bold", pad=20)
    ax.set_yticks(ax.get_yticks(), [f"stage {row:.0f}" for row in ax.get_yticks()])
    ax.figure.set_size_inches(9, 3.2)
    ax.figure.savefig(drawn, dpi=110)
    # A palette makes the file a third of the size.
    image = Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    image.save(Path(__file__).parents[1] / "docs" / "images" / "rainier-step.png", optimize=True)
