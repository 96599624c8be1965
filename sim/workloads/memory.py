"""What training and serving say alike about a rank's memory."""

from collections.abc import Mapping, Sequence

from sim.workloads.program import Row

StageMemory = Sequence[Mapping[str, float]]
"""For each pipeline stage, the bytes of each part on one of its ranks."""


def fullest_bytes(stages: StageMemory) -> float:
    return max(sum(parts.values()) for parts in stages)


def memory_rows(stages: StageMemory) -> list[Row]:
    """The rows of the `memory` table."""
    return [
        {"stage": stage, "part": part, "size_bytes": size}
        for stage, parts in enumerate(stages)
        for part, size in parts.items()
    ]


def gib(size: float) -> str:
    """A size for a message, in GiB or, if small, in MiB."""
    return f"{size / 2**30:,.1f} GiB" if size >= 2**27 else f"{size / 2**20:.3g} MiB"
