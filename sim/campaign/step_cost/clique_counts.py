"""The counts that give a clique's outline, kept up to date as its slots move."""

from functools import cache
from typing import TypeVar

from sim.campaign.step_cost.outlines import Outlines, Pattern, SlotPlace

_EXACT_ENCLOSURES = 64
"""A clique's enclosures are counted exactly up to this, and to three binary digits beyond.
There its emptiest tier groups, which matter little, are counted only to a power of two."""
_Key = TypeVar("_Key")


class CliqueCounts:
    """How many of a clique's slots are in each enclosure and behind each trunk.

    Moving a slot costs the same however many there are.
    """

    def __init__(self, outlines: Outlines, members: int) -> None:
        self._outlines = outlines
        self._places: list[SlotPlace | None] = [None] * (members + 2)
        """In rank order, with a gap before and after."""
        self._filled = self._turns = 0
        """A turn is where two slots in a row are in different outermost parts."""
        self._below: list[dict[int, int]] = [{} for _ in range(len(outlines.tiers) + 1)]
        """The slots in each enclosure; then, for each tier, the parts in each of its groups."""
        self._inside: dict[int, list[tuple[int, bytes]]] = {}
        self._stale: set[int] = set()
        self._pattern_of: dict[int, Pattern] = {}
        self._patterns: dict[Pattern, int] = {}
        """How many enclosures have each, but for those that are `_stale`."""
        self.behind: dict[int, int] = {}
        """The slots behind each trunk that has any."""

    @property
    def complete(self) -> bool:
        return self._filled == len(self._places) - 2

    def put(self, member: int, place: SlotPlace | None) -> None:
        places = self._places
        before, old, after = places[member : member + 3]
        places[member + 1] = place
        for moved, change in ((old, -1), (place, 1)):
            if moved is None:
                continue
            parts = moved.parts
            self._filled += change
            for other in (before, after):
                if other and other.parts[-1] != parts[-1]:
                    self._turns += change
            for below, part in zip(self._below, parts, strict=True):
                if not add_count(below, part, change):
                    break
            for trunk in parts[1:]:
                add_count(self.behind, trunk, change)
            inside = self._inside.setdefault(parts[0], [])
            (inside.append if change > 0 else inside.remove)(moved[:2])
            self._stale.add(parts[0])

    def outline(self) -> int:
        """Its number, or -1 if no slot has chips."""
        patterns, filled = self._patterns, self._filled
        while self._stale:
            enclosure = self._stale.pop()
            if old := self._pattern_of.pop(enclosure, None):
                add_count(patterns, old, -1)
            if slots := sorted(self._inside[enclosure]):
                new = tuple([(chip - slots[0][0], shape) for chip, shape in slots])
                self._pattern_of[enclosure] = new
                add_count(patterns, new, 1)
            else:
                del self._inside[enclosure]
        if not filled:
            return -1
        ranked = sorted([(len(pattern), count, pattern) for pattern, count in patterns.items()])
        (least, _, _), (most, _, fullest), parts = ranked[0], ranked[-1], len(self._below[0])
        rounded: tuple[int, ...] = (
            _enclosures(parts),
            _rounded(least),
            _rounded(parts * most - filled),
        )
        fine = parts <= _EXACT_ENCLOSURES
        for below in self._below[1:]:
            counts = below.values()
            least = _rounded(min(counts), 3 if fine else 1)
            rounded += _rounded(len(below)), _rounded(max(counts)), least
        # How often rank order returns to an outermost part that it had left, of how often it could.
        parts = len(self._below[-1])
        disorder = (self._turns + 1 - parts) / max(filled - filled / parts - parts, 1)
        shuffled = 0.0 if disorder <= 0.15 else 0.25 if disorder <= 0.7 else 1.0
        return self._outlines.number(fullest, rounded, shuffled)


def add_count(counts: dict[_Key, int], key: _Key, change: int) -> bool:
    """Keep only counts above 0. Returns whether the key came or went."""
    if count := counts.get(key, 0) + change:
        counts[key] = count
        return count == change
    del counts[key]
    return True


@cache
def _rounded(count: int, digits: int = 3) -> int:
    """Down to so many binary digits. With three: 8, 10, 12, 14, 16, 20 and so on."""
    dropped = max(count.bit_length() - digits, 0)
    return count >> dropped << dropped


def _enclosures(count: int) -> int:
    """Rounded, but to a power of two only from one: halving and doubling is faster there."""
    return count if count <= _EXACT_ENCLOSURES else _rounded(count) + (_rounded(count) != count)
