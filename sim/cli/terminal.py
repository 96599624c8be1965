"""Results go to stdout, errors and progress to stderr. Nothing is read as markup."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import typer

from sim.spec.notice import Notice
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


def say_saved(out: Path) -> None:
    say(f"\nSaved in {out}. `ultrasim report {out}` makes a page of it.")


def fail_on(problems: Sequence[str]) -> None:
    """End with status 1 if there are any, and say what they are."""
    if problems:
        warn("\n".join(problems))
        raise typer.Exit(1)


def name_shortfalls(table: Any, noun: str) -> bool:
    """Say what a sweep's table has refused, missed or failed. True for either of the last two."""
    from sim.views.standings import shortfalls

    for title, lines in (found := shortfalls(table, noun)).items():
        warn("\n  ".join([f"{title}:", *lines]))
    return bool(found.keys() & {"Missed", "Failed"})


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """A `progress` function that shows a bar on a terminal, and a line now and then in a log.

    The first `Notice` is printed at once. A sweep would repeat it at every point.
    """
    on_terminal = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_S if on_terminal else _LOG_EVERY_S)
    draw: Callable[[str, float], None] | None = None
    noticed = False

    def progress(what: str, share: float) -> None:
        nonlocal due, draw, noticed
        if isinstance(what, Notice):
            if not noticed:
                warn(what)
            noticed = True
            return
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
def studying(out: Path | None) -> Iterator[Callable[[str, float], None]]:
    """`progress_bar` for many runs that are kept in `out`. Warnings are plain lines."""
    try:
        with warnings.catch_warnings(record=True) as caught, progress_bar() as progress:
            yield progress
    except KeyboardInterrupt:
        if out is not None:
            warn(f"Stopped. Finished points are in {out}; the same command goes on from there.")
        raise
    for warning in caught:
        warn(str(warning.message))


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
