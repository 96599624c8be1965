"""The handle through which a user's own scheduling policy sees and starts jobs."""

from collections.abc import Callable
from dataclasses import dataclass

from sim.campaign.job import Run
from sim.campaign.line import Line
from sim.campaign.policies import Policy, Serve
from sim.spec.campaign import Scheduler
from sim.spec.errors import ScenarioError
from sim.spec.names import quote


@dataclass(frozen=True)
class Ticket:
    """A job, as a scheduler knows it."""

    name: str
    user: str | None
    priority: int
    chips: int
    """Its spares included."""
    submit_s: float
    limit_s: float
    """Its `limit`, or else its true length. Infinite if it runs to the campaign's end."""


class Queue:
    """What a policy is called with, whenever jobs wait and chips or jobs have come or gone."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._tickets: dict[Run, Ticket] = {}
        self._runs: dict[str, Run] = {}

    @property
    def now(self) -> float:
        """The simulated time, in seconds."""
        return self._line.now

    @property
    def free_chips(self) -> int:
        """How many chips work and are held by no job."""
        return self._line.pool.free.count

    @property
    def waiting(self) -> list[Ticket]:
        """The jobs that wait, in order of submission."""
        return [
            self._ticket(run) for run in sorted(self._line.waiting, key=self._line.turn.__getitem__)
        ]

    @property
    def running(self) -> dict[Ticket, float]:
        """The jobs that hold chips, with the time at which each should end, the soonest first."""
        return {self._ticket(run): end_s for end_s, run in self._line.ending()}

    def start(self, ticket: Ticket) -> bool:
        """Start a waiting job, placed as it asks. Returns False if it does not fit."""
        run = self._runs.get(ticket.name)
        if run is None or run not in self._line.waiting:
            raise ScenarioError(f"the policy starts {quote(ticket.name)}, which is not waiting.")
        return self._line.start(run)

    def preempt(self, ticket: Ticket) -> None:
        """Send a running job back to the queue, and to its last checkpoint."""
        run = self._runs.get(ticket.name)
        if run is None or run not in self._line.running:
            raise ScenarioError(f"the policy preempts {quote(ticket.name)}, which is not running.")
        self._line.preempt(run)

    def _ticket(self, run: Run) -> Ticket:
        if run not in self._tickets:
            x, limit_s = run.submission, self._line.limit_s(run)
            chips = x.chips + x.job.spares
            self._tickets[run] = Ticket(x.name, x.user, x.priority, chips, x.submit_s, limit_s)
            self._runs[x.name] = run
        return self._tickets[run]


def own_policy(decide: Callable[[Queue], object]) -> Policy:
    """A user's function, as a policy."""

    def set_up(line: Line, scheduler: Scheduler) -> Serve:
        queue = Queue(line)

        def serve() -> None:
            decide(queue)

        return serve

    return Policy(set_up)
