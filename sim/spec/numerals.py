"""Numbers as people write them: 1_024, 1 024, 1,024.5, 1.024,5 and 15e12."""

import re
from decimal import Decimal
from typing import Literal

Mark = Literal[".", ","]

NUMERAL = (
    r"[-+−]?(?:[0-9]{1,3}(?:[ '’][0-9]{3})+(?![0-9])[0-9.,]{0,40}"
    r"|[0-9][0-9_.,]{0,60}|[.,][0-9]{1,60})(?:[eE][-+]?[0-9]{1,3})?"
)
"""A loose pattern for a number. `read_numeral` decides whether a match really is one."""

_NUMERAL = re.compile(NUMERAL)
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SHAPES: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d+|(?=\.\d))(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d+|(?=,\d))(,\d+)?([eE][-+]?\d+)?"),
}
_NOISE = str.maketrans("−", "-", "_ '’")


is_simple = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,20})?").fullmatch
"""Matches plain numbers such as 12 and 0.5, which need no further parsing."""


def is_ambiguous(text: str) -> bool:
    """Whether the text is one number with a decimal point, and another with a decimal comma."""
    return bool(_EITHER.fullmatch(text))


def decimal_mark(text: str) -> Mark | None:
    """The text's decimal mark, if it is a number with only one of the two."""
    if not _NUMERAL.fullmatch(text):
        return None
    fits = [mark for mark, shape in _SHAPES.items() if shape.fullmatch(text.translate(_NOISE))]
    return fits[0] if len(fits) == 1 else None


def read_numeral(text: str, mark: Mark = ".") -> Decimal | None:
    """The number that the text spells, if any. `mark` decides only where both marks would fit."""
    if mark == "." and is_simple(text):
        return Decimal(text)
    if not _NUMERAL.fullmatch(text):
        return None
    if "_" not in text and any(space in text for space in " '’") and "," in text:
        mark = ","
    mark = decimal_mark(text) or mark
    digits = text.translate(_NOISE)
    if not _SHAPES[mark].fullmatch(digits):
        return None
    return Decimal(digits.replace("," if mark == "." else ".", "").replace(",", "."))
