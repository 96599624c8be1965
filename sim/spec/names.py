"""Names as people spell them: `AllReduce`, `all-reduce` and `all_reduce` are one name."""

import difflib
import re
import reprlib
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from sim.spec.errors import Location, ScenarioError

_BETWEEN_DIGITS = re.compile(r"(?<=\d)[\W_]+(?=\d)")
_SEPARATORS = re.compile(r"[^\w\0]|_")
_MOST_LISTED = 24
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80
_BRIEF.maxlevel = 2


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """The name without case and separators. One between digits stays: 3.1-70b is not 3-170b."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return _SEPARATORS.sub("", _BETWEEN_DIGITS.sub("\0", folded)).replace("\0", ".")


def match(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` spells, if any."""
    choices = list(choices)
    if name in choices:
        return name
    return next((choice for choice in choices if plain(choice) == plain(name)), None)


def choose(
    name: object, choices: Iterable[str], what: str, at: Location = (), *, placed: bool = False
) -> str:
    """The choice that `name` spells, or a `ScenarioError` that offers the nearest."""
    choices = list(choices)
    found = match(name, choices) if isinstance(name, str) else None
    if found is None:
        message = f"unknown {what} {quote(name)}. {suggest(str(name), choices)}"
        raise ScenarioError(message, at, placed)
    return found


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence or two that offer the choice nearest to `name`, and list the choices."""
    spellings = {plain(choice): choice for choice in choices}
    if not spellings:
        return "There is none to choose from."
    nearest = difflib.get_close_matches(plain(name[:100]), list(spellings)[:2000], n=1)
    listed = list(spellings.values())
    more = len(listed) - _MOST_LISTED
    listing = ", ".join(listed[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
    guess = f'Did you mean "{spellings[nearest[0]]}"? ' if nearest else ""
    return f"{guess}The choices are {listing}."


def quote(value: object) -> str:
    """A user's value as a message shows it: short, and with no control characters."""
    if isinstance(value, dict | list | tuple):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return {None: "nothing", True: "true", False: "false"}[value]
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge number"
    text = _BRIEF.repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) else text
