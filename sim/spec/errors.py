"""The one error that bad input raises."""

Location = tuple[str | int, ...]
"""A path into a scenario, such as `("jobs", 0, "parallel")`."""


class ScenarioError(ValueError):
    """Bad input. The message gives the cause, the numbers and a way out.

    `at` is the path of the key at fault. The loader turns it into a file and a line, puts those in
    front of the message, and sets `placed` so that this is done only once.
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
