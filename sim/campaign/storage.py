"""Each site's storage, whose bandwidth is shared by all the saves, or loads, under way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from simpy import AllOf, Environment, Event

from sim.spec.site_keys import Storage

TransferDirection = Literal["read", "write"]


def storage_bandwidth(storage: Storage, direction: TransferDirection) -> float:
    return (direction == "read" and storage.read_bandwidth) or storage.write_bandwidth


class StateTransfer(NamedTuple):
    """A save or a load."""

    seconds: float
    """For a job at full size that has the storage to itself."""
    size_bytes: float = 0.0
    """If not 0, it is `auto`, and takes as long as these bytes do."""
    stored: TransferDirection | None = None
    """Missing if the bytes go from peer to peer."""


@dataclass(slots=True)
class _Transfer:
    bytes_left: float
    most: float
    """The rate of the job's NICs."""
    rate: float = 0.0


class SharedBandwidth:
    """Transfers that get equal shares of one bandwidth. What one cannot use goes to the others."""

    def __init__(self, env: Environment, bandwidth: float) -> None:
        self._env, self._bandwidth = env, bandwidth
        self._shares: dict[Event, _Transfer] = {}
        self._updated_s = 0.0
        self._timer: Event | None = None

    def transfer(self, size_bytes: float, most: float) -> Event:
        """Begin a transfer at up to this rate. The event succeeds when its last byte has moved."""
        self._advance()
        done = self._env.event()
        self._shares[done] = _Transfer(size_bytes, most)
        self._share_out()
        return done

    def cancel(self, done: Event) -> None:
        """Abandon a transfer, if it is still under way."""
        if done in self._shares:
            self._advance()
            del self._shares[done]
            self._share_out()

    def _advance(self) -> None:
        for share in self._shares.values():
            share.bytes_left -= (self._env.now - self._updated_s) * share.rate
        self._updated_s = self._env.now

    def _share_out(self) -> None:
        """Set the rates, and wake when the first transfer ends. An earlier timer is ignored."""
        left, self._timer = self._bandwidth, None
        for served, share in enumerate(sorted(self._shares.values(), key=lambda x: x.most)):
            share.rate = min(share.most, left / (len(self._shares) - served))
            left -= share.rate
        if self._shares:
            self._timer = self._env.timeout(self._soonest_s())
            self._timer.callbacks.append(self._finish_first)

    def _soonest_s(self) -> float:
        return max(min(x.bytes_left / x.rate for x in self._shares.values()), 0.0)

    def _finish_first(self, timer: Event) -> None:
        if timer is self._timer:
            self._advance()
            soonest_s = self._soonest_s()
            for done, share in list(self._shares.items()):
                if share.bytes_left / share.rate <= soonest_s:
                    del self._shares[done]
                    done.succeed()
            self._share_out()


class CheckpointStorage:
    """Times saves and loads: in the seconds that a job gives, or for `auto` by their bytes."""

    def __init__(self, env: Environment, storages: Sequence[Storage | None]) -> None:
        """`storages` has that of each site."""
        self._env = env
        self._bandwidths = {
            (site, direction): SharedBandwidth(env, storage_bandwidth(storage, direction))
            for site, storage in enumerate(storages)
            for direction in get_args(TransferDirection)
            if storage
        }

    def begin(self, transfer: StateTransfer, chip_bandwidth: float, chips: Sequence[int]) -> Event:
        """Each site's storage takes a share of the bytes, as it has of these `chips`, by site."""
        if not transfer.size_bytes:
            return self._env.timeout(transfer.seconds)
        if transfer.stored is None or not (total := sum(chips)):
            return self._env.timeout(transfer.size_bytes / chip_bandwidth / max(sum(chips), 1))
        parts = [
            self._bandwidths[site, transfer.stored].transfer(
                transfer.size_bytes * (count / total), chip_bandwidth * count
            )
            for site, count in enumerate(chips)
            if count
        ]
        return _AtSites(self._env, parts) if parts[1:] else parts[0]

    def cancel(self, transfer: Event) -> None:
        for part in transfer.parts if isinstance(transfer, _AtSites) else [transfer]:
            for bandwidth in self._bandwidths.values():
                bandwidth.cancel(part)


class _AtSites(AllOf):
    """A transfer at several sites."""

    def __init__(self, env: Environment, parts: list[Event]) -> None:
        super().__init__(env, parts)
        self.parts = parts
