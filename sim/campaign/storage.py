"""The cluster's storage, whose bandwidth is shared by all the saves, or loads, under way."""

from typing import Literal

from simpy import Environment, Event

from sim.spec.cluster import Storage


def read_bandwidth(storage: Storage) -> float:
    return storage.read_bandwidth or storage.write_bandwidth


class SharedBandwidth:
    """Transfers that each get an equal share of one bandwidth."""

    def __init__(self, env: Environment, bandwidth: float) -> None:
        self._env, self._bandwidth = env, bandwidth
        self._bytes_left: dict[Event, float] = {}
        self._updated_s = 0.0
        self._timer: Event | None = None

    def transfer(self, size_bytes: float) -> Event:
        """Begin a transfer. The event succeeds when its last byte has moved."""
        self._advance()
        done = self._env.event()
        self._bytes_left[done] = size_bytes
        self._set_timer()
        return done

    def cancel(self, done: Event) -> None:
        """Abandon a transfer, if it is still under way."""
        if done in self._bytes_left:
            self._advance()
            del self._bytes_left[done]
            self._set_timer()

    def _advance(self) -> None:
        moved = (self._env.now - self._updated_s) * self._bandwidth / max(len(self._bytes_left), 1)
        self._bytes_left = {done: left - moved for done, left in self._bytes_left.items()}
        self._updated_s = self._env.now

    def _set_timer(self) -> None:
        """Wake when the first transfer ends. A timer that this replaces is ignored."""
        self._timer = None
        if self._bytes_left:
            least = max(min(self._bytes_left.values()), 0.0)
            self._timer = self._env.timeout(least * len(self._bytes_left) / self._bandwidth)
            self._timer.callbacks.append(self._finish_first)

    def _finish_first(self, timer: Event) -> None:
        if timer is self._timer:
            self._advance()
            least = max(min(self._bytes_left.values()), 0.0)
            for done in [done for done, left in self._bytes_left.items() if left <= least]:
                del self._bytes_left[done]
                done.succeed()
            self._set_timer()


class CheckpointStorage:
    """Times saves and loads: in the seconds that a job gives, or for `auto` by their bytes."""

    def __init__(self, env: Environment, storage: Storage | None) -> None:
        self._env = env
        self._bandwidths: dict[str, SharedBandwidth] = {}
        if storage:
            self._bandwidths["write"] = SharedBandwidth(env, storage.write_bandwidth)
            self._bandwidths["read"] = SharedBandwidth(env, read_bandwidth(storage))

    def transfer(
        self, direction: Literal["read", "write"], seconds: float | str, size_bytes: float
    ) -> Event:
        if isinstance(seconds, float):
            return self._env.timeout(seconds)
        return self._bandwidths[direction].transfer(size_bytes)

    def cancel(self, transfer: Event) -> None:
        for bandwidth in self._bandwidths.values():
            bandwidth.cancel(transfer)
