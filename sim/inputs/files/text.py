"""Text files as editors and spreadsheets save them."""

import math
import os
import re
import stat
from pathlib import Path

from charset_normalizer import from_bytes

from sim.spec.errors import ScenarioError

MAX_FILE_BYTES = 256 << 20
COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
"""What a terminal's colours leave in a saved log."""

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
_TIDY = {"\r\n": "\n", "\r": "\n"}
_TIDY |= dict.fromkeys("\u00a0\u2007\u2009\u202f", " ") | dict.fromkeys(
    "\ufeff\u200b\u2060\x1a", ""
)


def read_bytes(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's content, or a ScenarioError if it cannot be read or is longer than `limit`."""
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            raise ScenarioError(f"{path} is a folder. Name a file in it.")
        with open(path, "rb") as file:
            data = b"" if status.st_size > limit else file.read(limit + 1)
    except FileNotFoundError:
        raise ScenarioError(f"{path}: there is no such file. Check the path.") from None
    except OSError as error:
        raise ScenarioError(f"{path}: cannot be read: {error.strerror}.") from None
    except ScenarioError:
        raise
    except ValueError:
        raise ScenarioError(f"{str(path)!r} cannot be the name of a file.") from None
    if max(status.st_size, len(data)) > limit:
        raise ScenarioError(
            f"{path} is larger than the limit of {limit / 2**20:g} MiB for this kind of file. "
            "Check that it is the right one, or use a part of it."
        )
    return data


def read_text(path: str | Path, limit: int = MAX_FILE_BYTES) -> str:
    """A file's text, with `\\n` for line ends and plain spaces for non-breaking ones.

    It may be UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, or Windows-1252.
    """
    # The library's own ranking is made for prose. It takes UTF-8 with a few symbols for cp1252.
    matches = from_bytes(read_bytes(path, limit), cp_isolation=_ENCODINGS, threshold=math.inf)
    text = min(map(str, matches), key=_strangeness, default=None)
    if text is None or "\0" in text:
        line = 1 + (text or "").partition("\0")[0].count("\n")
        where = f" (line {line} has a NUL character)" if text else ""
        raise ScenarioError(
            f"{path} is not a text file, or is cut off{where}. If it is compressed, unpack it; "
            "if it is a spreadsheet, save it as CSV in UTF-8."
        )
    for odd, usual in _TIDY.items():
        text = text.replace(odd, usual)
    return text


def _strangeness(text: str) -> int:
    """How many characters are NUL or not ASCII. Every format that is read is mostly ASCII."""
    return text.count("\0") + (
        0 if text.isascii() else len(text) - len(text.encode("ascii", "ignore"))
    )
