"""Follows a script's syntax tree to list the commands that it would run.

A condition that the script itself decides is followed. Any other is followed both ways, and what
the two ways disagree on is marked as in doubt.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sim.inputs.importers.shell.expansion import Expander, all_of, any_of, line_of, negated, source
from sim.inputs.importers.shell.values import (
    BLANK,
    ShellValue,
    certain,
    either,
    literal,
    unknown,
    words,
)

_STATEMENT_WORK = 100
"""A statement counts as this many characters towards the limit on a script's expansion."""
_OUTCOMES = {"true": True, ":": True, "echo": True, "false": False}
_INPUT_COMMANDS = ("read", "mapfile", "readarray", "getopts")
_BRANCH_WORDS = {"if", "then", "elif", "else", "case", "do", "&&", "||"}


class ShellCommand(NamedTuple):
    value: ShellValue
    conditional: bool
    """Whether it is in a branch that may not be taken."""


class _Arm(NamedTuple):
    taken: bool | None
    """Whether its condition holds; None if that cannot be known."""
    body: Sequence[Node]


class ScriptWalker:
    def __init__(self, where: str) -> None:
        self.shell = Expander(where, self._substitute)
        self.commands: list[ShellCommand] = []
        self.functions: dict[str, Node] = {}
        self._conditional = False
        self._exited = False
        self._hidden: dict[str, ShellValue | None] = {}
        """The variables that the present function's `local` ones hide."""

    def read(self, text: str, line: int = 1) -> None:
        """Follows a script whose first line is line `line` of the file."""
        self.run(_parse(text, line))

    def run(self, node: Node) -> bool | None:
        """Follows one statement. Returns whether it succeeds, or None if that cannot be known."""
        self.shell.spend(_STATEMENT_WORK, node)
        children = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "command":
                return self._command(node, [])
            case "redirected_statement":
                return self._redirected(children)
            case "variable_assignment":
                return self._assign(node)
            case "declaration_command" if source(node.children[0]) == "local":
                for name in (source(x.child_by_field_name("name") or x) for x in children):
                    self._hidden.setdefault(name, self.shell.variables.get(name))
            case "unset_command":
                self.shell.variables |= dict.fromkeys(map(source, children), ())
            case "test_command":
                return self.shell.truth(children[0]) if len(children) == 1 else None
            case "compound_statement" if node.children[0].type == "((":
                numbers = [self.shell.integer(child) for child in children]
                return None if not numbers or numbers[-1] is None else bool(numbers[-1])
            case "negated_command":
                return negated(self._run_all(children))
            case "list" if len(children) == 2:
                return self._list(node, *children)
            case "if_statement":
                return self._choose(node, self._if_arms(node))
            case "case_statement":
                return self._choose(node, self._case_arms(node))
            case "for_statement" | "c_style_for_statement" | "while_statement":
                return self._loop(node)
            case "function_definition":
                self.functions[source(children[0])] = children[-1]
                return True
            case "subshell" | "pipeline":
                self._subshell(children)
                return None
            case "ERROR":
                self._salvage(node)
                return None
        return self._run_all(children)

    def _run_all(self, nodes: Sequence[Node]) -> bool | None:
        outcome: bool | None = True
        for node in nodes:
            if node.is_named and node.type != "comment" and not self._exited:
                outcome = self.run(node)
        return outcome

    def _subshell(self, nodes: Sequence[Node]) -> None:
        variables = dict(self.shell.variables)
        self._run_all(nodes)
        self.shell.variables, self._exited = variables, False

    def _assign(self, node: Node) -> bool:
        name, given = source(node.child_by_field_name("name")), node.child_by_field_name("value")
        value = self.shell.value(given)
        if any(child.type == "+=" for child in node.children):
            gap = BLANK if given and given.type == "array" else ()
            value = (*self.shell.variables.get(name, ()), *gap, *value)
            self.shell.spend(len(value), node)
        self.shell.variables[name] = value
        return True

    def _redirected(self, children: list[Node]) -> bool | None:
        """Words after a redirection are still the command's, and a here-document is its input."""
        body, *redirections = children
        extra = [x for r in redirections for x in r.children_by_field_name("destination")[1:]]
        extra += [x for r in redirections for x in r.children if x.type == "heredoc_body"]
        while body.type in ("list", "pipeline") and extra and len(body.named_children) > 1:
            self._run_all(body.named_children[:-1])
            body = body.named_children[-1]
        return self._command(body, extra) if body.type == "command" else self.run(body)

    def _command(self, node: Node, extra: list[Node]) -> bool | None:
        shell, name = self.shell, source(node.child_by_field_name("name"))
        parts: list[Node] = []
        for part in (*node.named_children, *extra):
            if part.type == "variable_assignment":  # as in `X=1 command`
                if source(part.child_by_field_name("name")) not in shell.variables:
                    self._assign(part)
            elif part.type == "heredoc_body" and name not in _INPUT_COMMANDS:
                self._nested(source(part).replace("\\$", "$"), line_of(part))
            elif part.type == "raw_string" and parts and re.fullmatch(r"-\w*c", source(parts[-1])):
                self._nested(source(part)[1:-1], line_of(part))  # as in `bash -c '...'`
            elif not part.type.endswith("redirect"):
                parts.append(part)
        if name in _INPUT_COMMANDS:
            given = shell.joined([part for part in parts if part.type == "heredoc_body"])
            for target in filter(str.isidentifier, map(source, parts[1:])):
                doubt = f"the input of `{name}` at line {line_of(node)}"
                shell.variables[target] = given or unknown(f"${target}", line_of(node), doubt)
        elif name == "let" or (name == "eval" and re.match(r"eval\W+\w+=", source(node))):
            text = "".join(token.text for token in shell.joined(parts[1:]))
            self.read(f"(({text}))" if name == "let" else text, line_of(node))
        elif name in self.functions:
            self.call(name, [shell.value(part) for part in parts[1:]])
        else:
            self._exited = name == "exit"
            self.commands.append(ShellCommand(value := shell.joined(parts), self._conditional))
            return _OUTCOMES.get(name, _OUTCOMES.get((certain(value) or "").strip()))
        return None

    def call(self, name: str, arguments: list[ShellValue]) -> None:
        """Follows a function's body. A call from inside itself is taken as a plain command."""
        body, outer = self.functions.pop(name), self._hidden
        given = {str(index): value for index, value in enumerate(arguments, 1)}
        given["@"] = given["*"] = tuple(x for value in arguments for x in (*value, *BLANK))
        self._hidden = {key: self.shell.variables.get(key) for key in given}
        self.shell.variables |= given
        may_return = re.search(r"\breturn\b.*\n\s*[^\s}]", source(body))
        self._choose(body, [_Arm(None if may_return else True, [body])])
        restored = (self.shell.variables | self._hidden).items()
        self.shell.variables = {key: value for key, value in restored if value is not None}
        self.functions[name], self._hidden = body, outer

    def _nested(self, text: str, line: int) -> None:
        """Follows a script that is handed to another shell."""
        self.shell.spend(len(text) + line, tree := _parse(text, line))
        self._subshell([tree])

    def _substitute(self, node: Node) -> ShellValue:
        """The output of `$(echo ...)` or `$(cat <<END ...)`. Any other command's is unknown."""
        line, text = line_of(node), source(node).strip()
        if node.type == "raw_string":  # its variables are expanded later, by `eval` or `sh -c`
            return self._as_string(text[1:-1], line)
        if found := re.fullmatch(r"\$\(\s*cat\s*<<\S+(\n.*)\n\s*\w+\s*\)", text, re.DOTALL):
            return self._as_string(found[1], line)
        body = node.named_children
        if [x.type for x in body] == ["command"] and source(body[0].children[0]) == "echo":
            return self.shell.joined(body[0].named_children[1:])[:-1]
        self._subshell(body)
        return unknown("$(...)", line, f"the output of a command at line {line}")

    def _as_string(self, text: str, line: int) -> ShellValue:
        self.shell.spend(line, tree := _parse('"' + re.sub(r"""["'\\]""", "", text) + '"', line))
        return self.shell.joined(tree.named_children)[:-1]

    def _list(self, node: Node, left: Node, right: Node) -> bool | None:
        """`left && right`, or `left || right`."""
        first, both = self.run(left), any(child.type == "&&" for child in node.children)
        second = self._choose(node, [_Arm(first if both else negated(first), [right])])
        return all_of(first, second) if both else any_of(first, second)

    def _if_arms(self, node: Node) -> list[_Arm]:
        arms = []
        for clause in (node, *(x for x in node.children if x.type.endswith("_clause"))):
            parts = [x for x in clause.children if not x.type.endswith("_clause")]
            then = next((at for at, part in enumerate(parts) if part.type == "then"), 0)
            arms.append(_Arm(self._run_all(parts[:then]), parts[then:]))
        return arms

    def _case_arms(self, node: Node) -> list[_Arm]:
        subject, arms = self.shell.value(node.child_by_field_name("value")), []
        for item in (child for child in node.children if child.type == "case_item"):
            patterns = item.children_by_field_name("value")
            taken = any_of(*(self.shell.matches(subject, pattern) for pattern in patterns))
            arms.append(_Arm(taken, [x for x in item.children if x not in patterns]))
        return arms

    def _loop(self, node: Node) -> bool | None:
        """The body is followed once, as a branch, unless the loop is over just one word."""
        items = words(self.shell.joined(node.children_by_field_name("value")))
        once = len(items) == 1 and not items[0].doubt and not re.search("[*{]", items[0].text)
        name = source(node.child_by_field_name("variable"))
        doubt = f"the loop at line {line_of(node)}"
        self.shell.variables[name] = (items[0],) if once else unknown(f"${name}", 0, doubt)
        body = [*node.children_by_field_name("condition"), *node.children_by_field_name("body")]
        return self._choose(node, [_Arm(once or None, body)])

    def _choose(self, node: Node, arms: list[_Arm]) -> bool | None:
        """Follows the first arm whose condition holds, or else each that may be the first."""
        possible = [arm for arm in (*arms, _Arm(True, [])) if arm.taken is not False]
        possible = possible[: 1 + next(at for at, arm in enumerate(possible) if arm.taken)]
        if len(possible) == 1:
            return self._run_all(possible[0].body)
        shell, before, was_conditional = self.shell, self.shell.variables, self._conditional
        endings, outcomes, self._conditional = [], [], True
        for arm in possible:
            shell.spend(len(before), node)
            shell.variables, self._exited = dict(before), False
            outcomes.append(self._run_all(arm.body))
            endings += [] if self._exited else [shell.variables]
        self._conditional, self._exited = was_conditional, not endings
        doubt = f"a branch at line {line_of(node)}"
        unset_tests = re.findall(r"""-z\s+"?\$\{?(\w+)""", source(node).partition("\n")[0])
        for name in dict.fromkeys(name for ending in endings for name in ending):
            values = [ending[name] for ending in endings if name in ending]
            if len(values) < len(endings):
                if name in unset_tests:  # `[ -z "$X" ] && X=4` is `${X:=4}` at length
                    shell.defaulted.add(name)
                else:
                    values.append(())
            before[name] = either(values, doubt)
            shell.spend(len(before[name]) if len(set(map(id, values))) > 1 else 0, node)
        shell.variables = before
        return outcomes[0]

    def _salvage(self, node: Node) -> None:
        """Text that is not valid shell, as in a pasted page, still gives its commands' words."""
        if not node.children:
            value = literal(re.sub(r"""["'`\\]""", "", source(node)), line_of(node))
            self.commands.append(ShellCommand(value, self._conditional))
        for at, child in enumerate(node.children):
            if child.type in _BRANCH_WORDS:  # a branch that never ends
                self._choose(child, [_Arm(None, node.children[at:])])
                return
            if re.search("command$|statement|assignment|definition|list|pipe|ERROR", child.type):
                self._run_all([child])
            elif child.type != "comment":
                earlier = self.commands.pop().value if at and self.commands else ()
                value = (*earlier, *BLANK, *self.shell.value(child))
                self.shell.spend(len(value), child)
                self.commands.append(ShellCommand(value, self._conditional))


def _parse(text: str, line: int) -> Node:
    parser = Parser(Language(tree_sitter_bash.language()))
    return parser.parse(("\n" * (line - 1) + text + "\n").encode(errors="replace")).root_node
