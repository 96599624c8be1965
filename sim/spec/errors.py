"""The one error that bad input raises."""

Location = tuple[str | int, ...]
"""A path into a scenario, such as `("jobs", 0, "parallel")`."""


class ScenarioError(ValueError):
    """Bad input. The message gives the cause, the numbers and a way out.

    Code that knows nothing of files says where the fault lies with `at`; whoever read the
    scenario turns that into a file and a line.
    """

    def __init__(self, message: str, at: Location = ()) -> None:
        super().__init__(message, at)  # SimPy and pickle rebuild an exception from its args
        self.message = message
        self.at = at

    def __str__(self) -> str:
        return self.message

    def under(self, *parents: str | int) -> "ScenarioError":
        """The same error, with its location taken as relative to `parents`."""
        return ScenarioError(self.message, (*parents, *self.at))
