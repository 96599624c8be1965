"""Results go to stdout, errors and progress to stderr. Nothing is read as markup."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from sim.views.formats import printable

_QUIET_S = 0.7
"""Work that ends sooner shows no bar."""
_LOG_EVERY_S = 10.0
"""How often a line of progress goes to a file or a pipe."""


def say(text: str) -> None:
    """Print to stdout. A closed pipe is ignored, so that the command still finishes."""
    try:
        print(printable(text, keep="\n"), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # exit would flush again
        if not isinstance(error, BrokenPipeError):
            raise


def warn(text: str) -> None:
    print(printable(text, keep="\n"), file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """A `progress` function that shows a bar on a terminal, and a line now and then in a log."""
    on_terminal = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_S if on_terminal else _LOG_EVERY_S)
    draw: Callable[[str, float], None] | None = None

    def progress(what: str, share: float) -> None:
        nonlocal due, draw
        if (now := time.monotonic()) < due:
            return
        due = now + (0.1 if on_terminal else _LOG_EVERY_S)
        if on_terminal:
            draw = draw or stack.enter_context(_bar())
            draw(printable(what), share)
        else:
            warn(f"{what}: {share:.0%}")

    with ExitStack() as stack:
        yield progress


@contextmanager
def _bar() -> Iterator[Callable[[str, float], None]]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda what, share: bar.update(task, description=what, completed=min(share, 0.999))
