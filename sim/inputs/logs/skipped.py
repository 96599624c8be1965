"""The rows of a log that are left out, and why."""

from collections.abc import Iterable

from sim.spec.errors import ScenarioError


class SkippedRows:
    """Collects the lines that a reader leaves out, for a note on the result."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._by_cause: dict[str, list[int]] = {}
        self._unreadable: list[int] = []
        self._first_error: tuple[int, str] | None = None

    def add(self, lines: Iterable[int], cause: str) -> None:
        self._by_cause.setdefault(cause, []).extend(lines)

    def add_unreadable(self, lines: list[int], error: ScenarioError) -> None:
        """Lines with a cell that cannot be read. `error` is that of the first of them."""
        self._unreadable += lines
        found = lines[0], error.message.removeprefix(f"{self._path}:").rstrip(".")
        self._first_error = min(self._first_error or found, found, key=lambda error: error[0])

    @property
    def lines(self) -> dict[str, list[int]]:
        """The lines by cause, in order. All unreadable lines share a cause, which quotes one."""
        found = {cause: sorted(lines) for cause, lines in self._by_cause.items() if lines}
        if self._first_error:
            found[f"not readable, as on line {self._first_error[1]}"] = sorted(self._unreadable)
        return dict(sorted(found.items(), key=lambda item: item[1][0]))

    def nothing_left(self, what: str) -> ScenarioError:
        """The error for a log of which every row was left out."""
        causes = [f"Line {lines[0]}: {cause}." for cause, lines in self.lines.items()]
        advice = " ".join(causes[:3]) or "Check that it is the right file."
        return ScenarioError(f"{self._path} has no {what}. {advice}")
