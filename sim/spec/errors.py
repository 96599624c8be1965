"""The one error that bad input raises."""

Location = tuple[str | int, ...]
"""A path into a scenario, such as `("jobs", 0, "parallel")`."""


class ScenarioError(ValueError):
    """Bad input. The message gives the cause, the numbers and a way out.

    Code that knows nothing of files says where the fault lies with `at`; whoever read the
    scenario turns that into a file and a line, and marks the error as `placed`.
    """

    def __init__(self, message: str, at: Location = (), placed: bool = False) -> None:
        super().__init__(message, at, placed)  # SimPy and pickle rebuild it from its args
        self.message = message
        self.at = at
        self.placed = placed

    def __str__(self) -> str:
        return self.message

    def under(self, *parents: str | int) -> "ScenarioError":
        """The same error, with its location taken as relative to `parents`."""
        return ScenarioError(self.message, (*parents, *self.at), self.placed)
