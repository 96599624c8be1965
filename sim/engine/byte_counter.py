"""What the links of one agent have carried: in all, at the most, and over time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from sim.engine.clock import ONE, TICKS
from sim.engine.fusion.timetable import MAX_PULSES
from sim.engine.sharing.loads import Burst, LinkLoad
from sim.fabric.arrays import Bools, Floats, Ints, looked_up

MAX_INTERVALS = 2000
"""The most intervals in the history of a link. Beyond that, neighbours are merged."""
_MAX_BURSTS = 100_000
"""How many bursts are kept before they are merged into `MAX_INTERVALS`, to bound the memory."""
_MAX_READINGS = 20_000_000
"""The most rates, over links and instants, that are added up to find a peak."""
_SAME_INSTANT = 1e-11
"""Times that differ by less than this share differ only by rounding."""


class _LoadCounter:
    """One load's bursts. Amounts are those of its largest send."""

    __slots__ = ("bursts", "fastest", "payload", "pulses", "pulses_left", "work")

    def __init__(self) -> None:
        self.work = self.fastest = 0
        self.bursts: list[float] = []
        """The start, the end and the work of each."""
        self.pulses: list[tuple[float, Burst]] = []
        """The first few again, with their origins, for the peak."""
        self.pulses_left = MAX_PULSES
        self.payload: Floats | None = None


class ByteCounter:
    """Results have an entry for one link of each of `classes`, which are sorted."""

    def __init__(self, classes: Ints, non_blocking: Bools) -> None:
        self._classes, self._non_blocking = classes, non_blocking
        self._adds_pulses = bool(non_blocking.any())
        self._loads: dict[LinkLoad, _LoadCounter] = defaultdict(_LoadCounter)
        self._bursts = 0

    def add(self, origin_s: float, bursts: Sequence[Burst]) -> None:
        """Count some bursts, whose times are from `origin_s`."""
        for burst in bursts:
            load, start_s, end_s, work, rate, pulses = burst
            counter = self._loads[load]
            counter.work += work
            counter.bursts += origin_s + start_s, origin_s + end_s, work
            if rate > counter.fastest:
                counter.fastest = rate
            if self._adds_pulses and load.crosses_non_blocking and counter.pulses_left > 0:
                counter.pulses.append((origin_s, burst))
                counter.pulses_left -= 1 if pulses is None else len(pulses) or 1
        self._bursts += len(bursts)
        if self._bursts > _MAX_BURSTS:
            self._merge_bursts()

    def carried(self) -> Floats:
        """The bytes that each link has carried."""
        total = np.zeros(len(self._classes))
        for payload, counter in self._payloads():
            total += payload * (counter.work / (ONE * TICKS))
        return total

    def peak(self) -> Floats:
        """The highest rate of any one load, and on non-blocking trunks of all loads together.

        The arbiter knows the rest: how much flows carried at once while they shared a link.
        """
        peak, runs = np.zeros(len(self._classes)), []
        for payload, counter in self._payloads():
            np.maximum(peak, payload * (counter.fastest / ONE), out=peak)
            if counter.pulses and (pulses := _pulses(counter)).size:
                runs.append((payload * self._non_blocking, pulses))
        if len(runs) < 2:
            return peak
        instants = np.unique(np.concatenate([pulses[0] for _, pulses in runs])) * (
            1 + _SAME_INSTANT
        )
        instants = instants[:: 1 + len(instants) * (len(peak) + len(runs)) // _MAX_READINGS]
        rates = np.empty((len(runs), len(instants)))
        for row, (_, (start, end, rate)) in zip(rates, runs, strict=True):
            latest = start.searchsorted(instants, side="right") - 1
            row[:] = np.where((latest >= 0) & (instants < end[latest]), rate[latest], 0.0)
        together: Floats = np.array([payload for payload, _ in runs]).T @ rates
        np.maximum(peak, together.max(axis=1), out=peak)
        return peak

    def history(self, places: Ints, most: int) -> tuple[Floats, Floats]:
        """The bounds of up to `most` intervals, and each one's bytes on the links at `places`."""
        bounds, moved = self._resampled(most)
        payloads = [payload[places] for payload, _ in self._payloads()]
        return bounds, np.reshape(payloads, (-1, len(places))).T @ (moved / float(ONE * TICKS))

    def _in_order(self) -> list[tuple[LinkLoad, _LoadCounter]]:
        """A fixed order makes sums that are equal on paper equal to the last bit."""
        return sorted(self._loads.items(), key=lambda item: item[0].number)

    def _payloads(self) -> Iterator[tuple[Floats, _LoadCounter]]:
        """For each load, its bytes on each link for a byte of its largest send."""
        for load, counter in self._in_order():
            if counter.payload is None:
                counter.payload = looked_up(self._classes, load.classes, load.payload)
            yield counter.payload, counter

    def _resampled(self, most: int) -> tuple[Floats, Floats]:
        """The bounds of up to `most` intervals, and a row for each load with its work in each."""
        bursts = [
            np.array(counter.bursts, np.float64).reshape(-1, 3) for _, counter in self._in_order()
        ]
        if not bursts:
            return np.zeros(1), np.zeros((0, 0))
        times = np.unique(np.concatenate([x[:, :2].ravel() for x in bursts]))
        end = max(times[-1], np.nextafter(times[0], np.inf))
        inner = times[1:][np.diff(times) > _SAME_INSTANT * times[1:]][:-1]
        stride = len(inner) // most + 1
        bounds = np.concatenate([times[:1], inner[stride - 1 :: stride], [end]])
        moved = np.empty((len(bursts), len(bounds) - 1))
        for row, rows in zip(moved, bursts, strict=True):
            # A load's bursts never overlap, so what it has moved so far is piecewise linear.
            after = np.cumsum(rows[:, 2])
            totals = np.column_stack([np.append(0.0, after[:-1]), after]).ravel()
            so_far = np.interp(bounds[1:-1], np.maximum.accumulate(rows[:, :2].ravel()), totals)
            row[:] = np.diff(so_far, prepend=0.0, append=after[-1])
        return bounds, moved

    def _merge_bursts(self) -> None:
        bounds, moved = self._resampled(MAX_INTERVALS)
        for (_, counter), row in zip(self._in_order(), moved, strict=True):
            last_end = counter.bursts[-2]  # its next burst may begin at any time after this
            rows = np.column_stack([bounds[:-1], np.minimum(bounds[1:], last_end), row])[row > 0]
            counter.bursts = rows.ravel().tolist()
        self._bursts = 0


def _pulses(counter: _LoadCounter) -> Floats:
    """The start, the end and the rate of each time that a load ran, as three rows."""
    lone = [
        value
        for at, (_, start_s, end_s, _, rate, pulses) in counter.pulses
        if pulses is None
        for value in (at + start_s, at + end_s, rate / ONE)
    ]
    rows = [np.array(lone).reshape(-1, 3)]
    for origin_s, burst in counter.pulses:
        if burst.pulses is not None:
            rates = np.full(len(burst.pulses), burst.rate / ONE)
            rows.append(np.column_stack([origin_s + burst.pulses, rates]))
    pulses = np.concatenate(rows)
    return pulses[pulses[:, 0].argsort()].T
