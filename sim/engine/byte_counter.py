"""What the links of one agent have carried: in all, at the most, and over time."""

from collections.abc import Sequence
from struct import Struct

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
_row = Struct("ddd").pack
"""Rows are kept as bytes, which are small and quick to add to, and which numpy reads in place."""


class _LoadCounter:
    """One load's bursts. Amounts are those of its largest send."""

    __slots__ = ("bursts", "fastest", "fused", "lone", "payload", "pulses_left", "work")

    def __init__(self, payload: Floats, keeps_pulses: bool) -> None:
        self.payload = payload
        """Its bytes on each link, for a byte of that send."""
        self.work = self.fastest = 0
        self.bursts = bytearray()
        """The start, the end and the work of each."""
        self.pulses_left = MAX_PULSES if keeps_pulses else 0
        self.lone = bytearray()
        """For the peak, the start, the end and the rate of the first few that are one pulse."""
        self.fused: list[tuple[float, int, Floats]] = []
        """The origin, the rate and the pulses of the others."""

    def pulses(self) -> Floats:
        """The start, the end and the rate of each of those pulses, in order, as three rows."""
        pulses = _rows(self.lone).copy()
        if self.fused:
            origins, rates, times = zip(*self.fused, strict=True)
            origin, rate = np.array([origins, rates], np.float64).repeat([*map(len, times)], axis=1)
            fused = np.column_stack([origin[:, None] + np.concatenate(times), rate])
            pulses = np.concatenate([pulses, fused])
        pulses[:, 2] /= ONE
        return pulses[pulses[:, 0].argsort()].T


class ByteCounter:
    """Results have an entry for one link of each of `classes`, which are sorted."""

    def __init__(self, classes: Ints, non_blocking: Bools) -> None:
        self._classes, self._non_blocking = classes, non_blocking
        self._loads: dict[LinkLoad, _LoadCounter] = {}
        self._bursts = 0

    def add(self, origin_s: float, bursts: Sequence[Burst]) -> None:
        """Count some bursts, whose times are from `origin_s`."""
        for load, start_s, end_s, work, rate, pulses in bursts:
            counter = self._loads.get(load) or self._new_counter(load)
            counter.work += work
            counter.bursts += _row(origin_s + start_s, origin_s + end_s, work)
            if rate > counter.fastest:
                counter.fastest = rate
            if counter.pulses_left > 0:
                if pulses is None:
                    counter.lone += _row(origin_s + start_s, origin_s + end_s, rate)
                else:
                    counter.fused.append((origin_s, rate, pulses))
                counter.pulses_left -= 1 if pulses is None else len(pulses) or 1
        self._bursts += len(bursts)
        if self._bursts > _MAX_BURSTS:
            self._merge_bursts()

    def _new_counter(self, load: LinkLoad) -> _LoadCounter:
        payload = looked_up(self._classes, load.classes, load.payload)
        keeps_pulses = load.crosses_non_blocking and bool(self._non_blocking.any())
        counter = self._loads[load] = _LoadCounter(payload, keeps_pulses)
        return counter

    def carried(self) -> Floats:
        """The bytes that each link has carried."""
        total = np.zeros(len(self._classes))
        for counter in self._counters():
            total += counter.payload * (counter.work / (ONE * TICKS))
        return total

    def peak(self) -> Floats:
        """The highest rate of any one load, and on non-blocking trunks of all loads together.

        The arbiter knows the rest: how much flows carried at once while they shared a link.
        """
        peak, runs = np.zeros(len(self._classes)), []
        for counter in self._counters():
            np.maximum(peak, counter.payload * (counter.fastest / ONE), out=peak)
            if (counter.lone or counter.fused) and (pulses := counter.pulses()).size:
                runs.append((counter.payload, pulses))
        if len(runs) < 2:
            return peak
        starts = np.unique(np.concatenate([pulses[0] for _, pulses in runs]))
        stride = 1 + len(starts) * (len(peak) + len(runs)) // _MAX_READINGS
        instants = starts[::stride] * (1 + _SAME_INSTANT)
        rates = np.empty((len(runs), len(instants)))
        for row, (_, (start, end, rate)) in zip(rates, runs, strict=True):
            latest = start.searchsorted(instants, side="right") - 1
            row[:] = np.where((latest >= 0) & (instants < end[latest]), rate[latest], 0.0)
        trunks = self._non_blocking
        together = np.array([payload[trunks] for payload, _ in runs]).T @ rates
        peak[trunks] = np.maximum(peak[trunks], together.max(axis=1))
        return peak

    def history(self, places: Ints, most: int) -> tuple[Floats, Floats]:
        """The bounds of up to `most` intervals, and each one's bytes on the links at `places`."""
        bounds, moved = self._resampled(most)
        payloads = [counter.payload[places] for counter in self._counters()]
        return bounds, np.reshape(payloads, (-1, len(places))).T @ (moved / float(ONE * TICKS))

    def _counters(self) -> list[_LoadCounter]:
        """A fixed order makes sums that are equal on paper equal to the last bit."""
        return [self._loads[load] for load in sorted(self._loads, key=lambda x: x.number)]

    def _resampled(self, most: int) -> tuple[Floats, Floats]:
        """The bounds of up to `most` intervals, and a row for each load with its work in each."""
        bursts = [_rows(counter.bursts) for counter in self._counters()]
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
        for counter, row in zip(self._counters(), moved, strict=True):
            last_end = _rows(counter.bursts)[-1, 1]  # its next burst may begin right after this
            rows = np.column_stack([bounds[:-1], np.minimum(bounds[1:], last_end), row])
            counter.bursts = bytearray(rows[row > 0].tobytes())
        self._bursts = 0


def _rows(packed: bytearray) -> Floats:
    return np.frombuffer(packed).reshape(-1, 3)
