"""The `ultrasim` command: finds the subcommands, and turns errors into messages and statuses."""

import atexit
import gc
import io
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from sim.cli import commands
from sim.cli.terminal import say, warn
from sim.spec.errors import ScenarioError
from sim.version import VERSION

BAD_INPUT = 2
_FIRST = ("run", "explain", "list", "show")


def _show_version(asked: bool) -> None:
    if asked:
        say(f"ultrasim {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate AWS Trainium UltraClusters, up to half a million chips.

    Start with `ultrasim run rainier`. The exit status is 0 when done, 1 when an `expect` was
    missed or a job failed, and 2 for bad input.
    """


def application() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in sorted(names, key=lambda name: (*_FIRST, name).index(name)):
        module = import_module(f"{commands.__name__}.{name}")
        if hasattr(module, "command"):
            app.command(name.rstrip("_"))(module.command)
    return app


def _tune_process() -> None:
    # Threads only slow down the small products here, and cost time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting garbage during imports, and again on the way out, is a fifth of a small run.
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit."""
    if arguments is None:
        _tune_process()
    try:
        application()(arguments, prog_name="ultrasim")
    except ScenarioError as error:
        warn(str(error))
        sys.exit(BAD_INPUT)
    except OSError as error:
        warn(f"cannot write {error.filename or 'the output'}: {error.strerror or error}.")
        sys.exit(BAD_INPUT)
    except MemoryError:
        warn("out of memory. Simulate fewer chips or steps, or use `method: banded`.")
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(130)
