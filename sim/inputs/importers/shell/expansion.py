"""Expands the shell's words, and evaluates its integer arithmetic and its tests."""

import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from tree_sitter import Node

from sim.inputs.importers.shell.values import BLANK, ShellValue, certain, literal, unknown
from sim.spec.errors import ScenarioError

_MAX_WORK = 3_000_000
"""Characters that one script may expand. A few lines of `A=$A$A` would otherwise fill memory."""
_MAX_INTEGER = 1 << 63
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_INTEGER_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: abs(a) // abs(b) * (1 if a * b >= 0 else -1),
    "%": lambda a, b: abs(a) % abs(b) * (1 if a >= 0 else -1),
    "**": lambda a, b: int(a ** min(max(b, 0), 64)),
    "<<": lambda a, b: a << min(max(b, 0), 64),
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
    **{sign: getattr(operator, name) for sign, name in _COMPARISONS.items()},
    **{f"-{name}": getattr(operator, name) for name in _COMPARISONS.values()},
}


def source(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def all_of(*truths: bool | None) -> bool | None:
    """`and`, where None is a truth that cannot be known."""
    return False if False in truths else None if None in truths else True


def negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def any_of(*truths: bool | None) -> bool | None:
    return negated(all_of(*map(negated, truths)))


class Expander:
    """A script's variables, and the values of the words that use them."""

    def __init__(self, where: str, substitute: Callable[[Node], ShellValue]) -> None:
        """`substitute` gives the value of a `$(...)`, or of a quoted script."""
        self.variables: dict[str, ShellValue] = {}
        self.defaulted: set[str] = set()
        """The variables that the script does not set, and whose defaults were taken."""
        self._where, self._substitute, self._work = where, substitute, 0

    def spend(self, work: int, node: Node) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            raise ScenarioError(
                f"{self._where}:{line_of(node)}: the script expands too far to be read. "
                "Import the launch command alone, or the job's log."
            )

    def value(self, node: Node | None) -> ShellValue:
        if node is None:
            return ()
        value = self._value(node, line_of(node))
        self.spend(1 + sum(len(token.text) for token in value), node)
        return value

    def joined(self, nodes: list[Node]) -> ShellValue:
        """The values of several words, with blanks between them."""
        values = (self.value(node) for node in nodes if node.type != "comment")
        return tuple(token for value in values for token in (*value, *BLANK))

    def _value(self, node: Node, line: int) -> ShellValue:
        match node.type:
            case "simple_expansion" | "expansion":
                return self._parameter(node, line)
            case "arithmetic_expansion":
                number = self.integer(node.named_children[-1]) if node.named_children else None
                return self.from_integer(number, node)
            case "command_substitution" | "process_substitution":
                return self._substitute(node)
            case "raw_string" if "$" in source(node):
                return self._substitute(node)
            case "array":
                return self.joined(node.named_children)
        # Text between the children is literal: the parser leaves a string's line ends out of them.
        text, at, value = node.text or b"", 0, list[ShellValue]()
        for child in node.named_children:
            value += [_unquoted(text[at : child.start_byte - node.start_byte], line)]
            if child.type != "string_content":
                start = len(source(child)) - len(source(child).lstrip())
                value += [literal(source(child)[:start], line), self.value(child)]
            else:
                value += [_unquoted(child.text or b"", line_of(child))]
            at, line = child.end_byte - node.start_byte, child.end_point[0] + 1
        return tuple(token for part in (*value, _unquoted(text[at:], line)) for token in part)

    def _parameter(self, node: Node, line: int) -> ShellValue:
        """`$X`, `${X}`, `${X[@]}`, `${X:-default}`, `${X:=default}`, `${X:+other}` or `${X:?}`."""
        target, *rest = node.named_children or [node]
        name = re.sub(r"\[[@*]\]$", "", source(target).strip())
        sign = "".join(map(source, node.children_by_field_name("operator")))
        value = self.variables.get(name)
        is_set = value is not None and (bool(value) or ":" not in sign)
        if sign in (":-", "-", ":=", "=") and not is_set:
            self.defaulted |= {name} if value is None else set()
            value = self.joined(rest)[:-1]
            self.variables |= {name: value} if "=" in sign else {}
        elif sign in (":+", "+") and value is not None and certain(value) is not None:
            value = self.joined(rest)[:-1] if is_set else ()
        elif sign not in ("", ":-", "-", ":=", "=", ":?", "?"):
            return unknown(source(node), line, f"the expansion {source(node).strip()[:60]}")
        if value is None:
            return unknown(source(node), line, f"${name[:60]}, which the file does not set")
        return value

    def from_integer(self, number: int | None, node: Node) -> ShellValue:
        if number is None:
            doubt = f"arithmetic at line {line_of(node)} that cannot be worked out"
            return unknown("$((...))", line_of(node), doubt)
        return literal(str(number), line_of(node))

    def integer(self, node: Node) -> int | None:
        """The value of an arithmetic expression, or None if it cannot be known."""
        operands, sign = _operands(node)
        match node.type, sign, operands:
            case "parenthesized_expression", _, [inner]:
                return self.integer(inner)
            case "ternary_expression", _, [condition, yes, no]:
                chosen = self.integer(condition)
                return None if chosen is None else self.integer(yes if chosen else no)
            case "unary_expression", "-" | "!", [inner]:
                number = self.integer(inner)
                return None if number is None else -number if sign == "-" else int(not number)
            case "binary_expression", _, [left, right] if sign in _INTEGER_OPERATORS:
                a, b = self.integer(left), self.integer(right)
                if a is None or b is None or (sign in ("/", "%") and b == 0):
                    return None
                number = int(_INTEGER_OPERATORS[sign](a, b))
                return number if abs(number) < _MAX_INTEGER else None
            case "binary_expression", "=", [left, right]:
                number = self.integer(right)
                self.variables[source(left)] = self.from_integer(number, node)
                return number
            case "binary_expression" | "unary_expression" | "postfix_expression", _, [changed, *_]:
                if sign.endswith(("=", "++", "--")):
                    self.variables[source(changed)] = self.from_integer(None, node)
                return None
        text = (certain(self.value(node)) or "").strip()
        if text in self.variables:
            text = (certain(self.variables[text]) or "").strip()
        return int(text) if re.fullmatch(r"-?(?:0|[1-9][0-9]{0,17})", text) else None

    def truth(self, node: Node) -> bool | None:
        """The outcome of the expression in `[ ]` or `[[ ]]`, or None if it cannot be known."""
        operands, sign = _operands(node)
        match node.type, sign, operands:
            case "parenthesized_expression", _, [inner]:
                return self.truth(inner)
            case "unary_expression", "!", [inner]:
                return negated(self.truth(inner))
            case "unary_expression", "-z" | "-n", [inner]:
                text = certain(self.value(inner))
                return None if text is None else bool(text) == (sign == "-n")
            case "binary_expression", "&&" | "-a", _:
                return all_of(*map(self.truth, operands))
            case "binary_expression", "||" | "-o", _:
                return any_of(*map(self.truth, operands))
            case "binary_expression", _, [left, *_] if left.type.endswith("ary_expression"):
                return None  # the parser binds `!` and `-a` more tightly than `[` does
            case "binary_expression", "=" | "==" | "!=", [left, right]:
                same = self.matches(self.value(left), right)
                return negated(same) if sign == "!=" else same
            case "binary_expression", _, _ if sign.startswith("-"):
                number = self.integer(node)
                return None if number is None else bool(number)
            case "binary_expression" | "unary_expression", _, _:
                return None
        text = certain(self.value(node))
        return None if text is None else bool(text)

    def matches(self, value: ShellValue, pattern: Node) -> bool | None:
        text, wanted = certain(value), certain(self.value(pattern))
        if wanted == "*" and pattern.type != "string":
            return True
        if text is None or wanted is None or re.search(r"[$(]", wanted) or len(wanted) > 200:
            return None
        return text == wanted or (not pattern.type.endswith("string") and fnmatchcase(text, wanted))


def _operands(node: Node) -> tuple[list[Node], str]:
    sign = source(node.child_by_field_name("operator"))
    return [child for child in node.named_children if child.type != "test_operator"], sign


def _unquoted(text: bytes, line: int) -> ShellValue:
    """Quotes and escapes go at every depth, since a quoted command is parsed again when it runs."""
    return literal(re.sub(r"""["'\\]""", "", text.decode(errors="replace")), line)
