"""Shell text that remembers its line, and whether it can be known without running the script."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Token(NamedTuple):
    """A word, a part of a word, or the blank between two words."""

    text: str
    line: int = 0
    doubt: str = ""
    """What it depends on, such as "a branch at line 3"; empty if it is certain."""


ShellValue = tuple[Token, ...]
BLANK: ShellValue = (Token(" "),)
MORE_OPTIONS = re.compile(r"\$.*(?:ARGS|OPTS|OPTIONS|FLAGS|EXTRA|PARAMS|[@*]).*", re.IGNORECASE)
"""An unknown word whose name suggests that it holds options, and not one option's value."""


def literal(text: str, line: int) -> ShellValue:
    """The tokens of source text that starts on `line`."""
    tokens = []
    for part in re.findall(r"\s+|\S+", text):
        tokens.append(Token(part, line))
        line += part.count("\n")
    return tuple(tokens)


def unknown(source: str, line: int, doubt: str) -> ShellValue:
    """Stands for the value of `source`, such as `$(hostname)`."""
    return (Token("".join(source[:60].split()), line, doubt),)


def certain(value: ShellValue) -> str | None:
    """The text, or None if any of it is in doubt."""
    return None if any(token.doubt for token in value) else "".join(x.text for x in value)


def words(value: ShellValue) -> list[Token]:
    """Splits at blanks, even quoted ones: launch scripts pass whole commands as strings.

    For the same reason, a `#` at the start of a word hides the rest of its line. `--a=1`
    becomes `--a` and `1`, so that a doubt about the value is not one about the option.
    """
    found: list[list[Token]] = [[]]
    in_comment = False
    for token in value:
        if token.text.isspace():
            in_comment &= "\n" not in token.text
            found.append([])
        elif in_comment or (token.text.startswith("#") and not found[-1]):
            in_comment = True
        elif not found[-1] and (option := re.fullmatch(r"(\[?--[\w.-]+)=(.*)", token.text)):
            found += [[token._replace(text=option[1])], [token._replace(text=option[2])]]
        else:
            found[-1].append(token)
    return [
        Token("".join(x.text for x in parts), parts[0].line, max(x.doubt for x in parts))
        for parts in found
        if any(x.text for x in parts)
    ]


def either(values: Sequence[ShellValue], doubt: str) -> ShellValue:
    """One value for several alternatives. Only the options that all of them share stay certain."""
    if all(value is values[0] for value in values):
        return values[0]
    alternatives = [list(_clauses(value)) for value in values]
    if len({tuple(key for key, _ in clauses) for clauses in alternatives}) == 1:
        return values[0]
    shared = set.intersection(*({key for key, _ in clauses} for clauses in alternatives))
    merged: list[Token] = []
    for index, clauses in enumerate(alternatives):
        for key, clause in clauses:
            if key not in shared:
                merged += [word._replace(doubt=word.doubt or doubt) for word in clause]
            elif index == 0:
                merged += clause
    return tuple(token for word in merged for token in (*BLANK, word))[1:]


def _clauses(value: ShellValue) -> Iterator[tuple[tuple[tuple[str, str], ...], list[Token]]]:
    """Each option with the words that follow it, under a key that ignores lines."""
    clauses: list[list[Token]] = []
    for word in words(value):
        if word.text.startswith("--") or MORE_OPTIONS.fullmatch(word.text) or not clauses:
            clauses.append([])
        clauses[-1].append(word)
    for clause in clauses:
        yield tuple((word.text, word.doubt) for word in clause), clause
