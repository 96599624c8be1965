"""Fonts for names in any script: an installed one that has the letters, or advice on one."""

import unicodedata
import warnings
from contextlib import suppress
from functools import cache

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_CJK = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "FULLWIDTH")


class MissingFontWarning(UserWarning):
    """No installed font has some letters of a plot."""


def use_fonts(ax: Axes) -> None:
    """Put fonts for the letters that the default one lacks behind it, in all of the axes' text."""
    texts = ax.findobj(Text)
    default = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    letters = dict.fromkeys("".join(text.get_text() for text in texts).replace("\n", ""))
    missing = [letter for letter in letters if not default.get_char_index(ord(letter))]
    if not missing:
        return
    found = {letter: _family_with(letter) for letter in missing}
    families = [*rcParams["font.family"], *dict.fromkeys(filter(None, found.values()))]
    for text in texts:
        text.set_fontfamily(families)
    if lacking := [letter for letter, family in found.items() if not family]:
        fonts = " and ".join(dict.fromkeys(map(_font_for, lacking)))
        warnings.warn(
            f'No installed font has "{"".join(lacking[:12])}", so the plot shows boxes. Install '
            f"{fonts}, and start Python again.",
            MissingFontWarning,
            stacklevel=2,
        )


def _font_for(letter: str) -> str:
    script = unicodedata.name(letter, "").partition(" ")[0].partition("-")[0]
    if script in _CJK:
        return "Noto Sans CJK (Debian's fonts-noto-cjk)"
    if unicodedata.category(letter).startswith(("L", "M")):
        return f"Noto Sans {script.title()} (Debian's fonts-noto-core)"
    return "Symbola (Debian's fonts-symbola)"


@cache
def _family_with(letter: str) -> str | None:
    for path, font in _installed():
        if font.get_char_index(ord(letter)):
            font_manager.fontManager.addfont(path)  # its own list may be older than the font
            return font.family_name
    return None


@cache
def _installed() -> list[tuple[str, FT2Font]]:
    """The system's outline fonts, the plain sans-serif ones first."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):
            if (font := FT2Font(path)).scalable and not font.num_fixed_sizes:
                fonts.append((path, font))
    return sorted(
        fonts,
        key=lambda x: (x[1].style_name not in ("Regular", "Book"), "Sans" not in x[1].family_name),
    )
