"""A list of which layers are special, as the periodic pattern that a model mapping can say."""

from collections.abc import Sequence


def routed_keys(routed: Sequence[bool]) -> dict[str, int]:
    """`dense_layers` and `experts_every` for as many layers with experts as `routed` has.

    The count is always exact. The positions are too, if the pattern is one that the keys can say.
    """
    layers, count, first = len(routed), sum(routed), routed.index(True)
    gap = routed.index(True, first + 1) - first if count > 1 else first + 1
    if gap > first + 1 or (layers - (first + 1 - gap)) // gap != count:
        gap = layers // count
        first = layers - count * gap + gap - 1
    return {"dense_layers": first + 1 - gap, "experts_every": gap}


def window_keys(window: int, full: Sequence[bool]) -> tuple[dict[str, int], str]:
    """`window` and `full_attention_every`, and a remark if they miss the count of full layers."""
    layers, count = len(full), sum(full)
    if not count:
        return {"window": window}, ""
    periods = [full.index(True) + 1, *range(1, layers + 1)]
    every = min(periods, key=lambda period: abs(layers // period - count))
    keys = {"window": window, "full_attention_every": every} if every > 1 else {}
    remark = f"{count} of the {layers} layers have full attention, and {layers // every} here"
    return keys, remark * (layers // every != count)
