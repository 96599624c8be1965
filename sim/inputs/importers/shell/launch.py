"""Finds the command in a script that launches a job, and lists its options."""

import re
from dataclasses import dataclass, field

from sim.inputs.importers.shell.values import (
    BLANK,
    MORE_OPTIONS,
    ShellValue,
    Token,
    either,
    literal,
    words,
)
from sim.inputs.importers.shell.walk import ScriptWalker, ShellCommand
from sim.spec.errors import ScenarioError

_LONGEST_EXCERPT = 64 << 10
_LONGEST_SCRIPT = 256 << 10
"""In characters. On text that is not shell, the parser's time grows with the length squared."""
_LISTS = ("--recompute-modules",)
"""The options that take several words."""
_TIDYING = {
    r"(?m)^[ \t]*```.*": "",  # a page's code fence
    r"(?m)(?<= )[\\`^][ \t]*$": r"\\",  # a continuation with blanks after it, or from Windows
    r"[–—]": "--",
    r"[“”]": '"',
    r"(?<=[ =])\(\[[\d\[\]()*+,]*\)(?=\s|$)": r"'\g<0>'",  # a Python list that lacks its quotes
}
_OPTION = re.compile(r"\[?(--[a-zA-Z][\w.-]*?)()[,:;\]]*")
_SHORT_OPTIONS = {"-N": "--nodes", "-n": "--ntasks", "-np": "--ntasks", "-G": "--gpus"}
_SHORT_OPTIONS |= {"-npernode": "--ntasks-per-node", "-ppn": "--ntasks-per-node"}
_SHORT_OPTION = re.compile(rf"({'|'.join(_SHORT_OPTIONS)})=?(\d*)")
_MPI_OR_SLURM = re.compile(r"(?:.*/)?(?:srun|sbatch|mpirun|mpiexec)")
_TRAINER = re.compile(r"torchrun|torch\.distributed|deepspeed|srun|mpirun|train\w*\.py")
_SLURM_VARIABLES = {
    "--nodes": ("SLURM_NNODES", "SLURM_JOB_NUM_NODES"),
    "--ntasks": ("SLURM_NTASKS", "SLURM_NPROCS"),
    "--ntasks-per-node": ("SLURM_NTASKS_PER_NODE",),
    "--gpus-per-node": ("SLURM_GPUS_PER_NODE", "SLURM_GPUS_ON_NODE"),
}


@dataclass
class LaunchCommand:
    """What a script passes to its program and to the launchers in front of it."""

    options: dict[str, Token] = field(default_factory=dict)
    """Each option's value, with the option's line. A switch has the text `true`."""
    conditional: dict[str, Token] = field(default_factory=dict)
    """Options that are passed only in a branch that may not be taken."""
    spellings: dict[str, str] = field(default_factory=dict)
    """Each option's name as the file writes it."""
    unread: list[str] = field(default_factory=list)
    """Words and files that may hold more options."""
    assumed: list[str] = field(default_factory=list)
    text: str = ""
    """The whole command."""


def option_name(name: str) -> str:
    """One spelling for `--num-layers`, `--num_layers` and `num_layers`."""
    return "--" + name.lstrip("-").replace("_", "-").lower()


def read_launch(text: str, where: str, sign: re.Pattern[str]) -> LaunchCommand:
    """The launch is the command that has an option which matches `sign`."""
    for pattern, replacement in _TIDYING.items():
        text = re.sub(pattern, replacement, text)
    launch, walker = LaunchCommand(), ScriptWalker(where)
    if len(text) > _LONGEST_EXCERPT and not text.startswith("#!"):
        text = _commands_in_log(text, sign)
        launch.assumed.append("The file is long and has no #! line, so it is read as a log.")
    if len(text.replace("\n", "")) > _LONGEST_SCRIPT:
        raise ScenarioError(f"{where} is too long for a script. Import the launch command alone.")
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("#SBATCH"):
            _add_options(launch, words(literal("sbatch " + line.lstrip()[7:], number)))
    for option, names in _SLURM_VARIABLES.items():
        if option in launch.options:
            walker.shell.variables |= dict.fromkeys(names, (launch.options[option],))
    try:
        walker.read(text)
        for name in list(walker.functions):  # an excerpt may define a function and not call it
            if not any(sign.search(_text(command.value)) for command in walker.commands):
                walker.call(name, [])
    except RecursionError:
        raise ScenarioError(
            f"{where} is nested too deeply to read. Import the launch command alone."
        ) from None
    value = _launch_command(walker, sign, launch)
    launch.text = _text(value)
    _add_options(launch, words(value))
    for command in walker.commands:
        match words(command.value):
            case [first, file, *_] if first.text in ("source", "."):
                if not re.search(r"activate|conda|bashrc|profile", file.text):
                    launch.unread.append(f"source {file.text} (line {first.line})")
    if defaulted := sorted(walker.shell.defaulted):
        launch.assumed.append(f"These have their defaults: ${', $'.join(defaulted)}.")
    return launch


def _commands_in_log(text: str, sign: re.Pattern[str]) -> str:
    """The text with every line blanked but for the commands that match `sign`."""
    lines = re.split(r"(?<!\\)\n", text)
    return "\n".join(line if sign.search(line) else "\n" * line.count("\n") for line in lines)


def _text(value: ShellValue) -> str:
    return " ".join(word.text for word in words(value))


def _launch_command(
    walker: ScriptWalker, sign: re.Pattern[str], launch: LaunchCommand
) -> ShellValue:
    commands: list[ShellCommand] = []
    for command in walker.commands:
        if commands and re.match(r"\[?-", _text(command.value)):  # a line lacks its backslash
            value = command.value
            if command.conditional and not commands[-1].conditional:
                value = either([value, ()], f"a branch at line {value[0].line}")
            commands[-1] = commands[-1]._replace(value=(*commands[-1].value, *BLANK, *value))
        else:
            commands.append(command)

    def likelihood(command: ShellCommand) -> tuple[bool, bool, bool]:
        text = _text(command.value)
        is_printed = text.startswith(("echo ", "printf "))
        return bool(sign.search(text)), not is_printed, bool(_TRAINER.search(text))

    best = max(map(likelihood, commands), default=(False,))
    if not best[0]:  # an excerpt, which sets variables and launches nothing
        values = [x for x in walker.shell.variables.values() if "--" in _text(x)]
        values += [x.value for x in commands if likelihood(x)[2]]
        return tuple(token for value in values for token in (*value, *BLANK))
    found = [command for command in commands if likelihood(command) == best]
    lines = [words(command.value)[0].line for command in found]
    if any(command.conditional for command in found):
        doubt = f"a branch: the job is launched at lines {', '.join(map(str, lines[:9]))}"
        return either([command.value for command in found], doubt)
    if len({_text(command.value) for command in found}) > 1:
        launch.assumed.append(f"Of {len(found)} launches, the last is the job.")
    return found[-1].value


def _add_options(launch: LaunchCommand, command: list[Token]) -> None:
    """As in argparse, the last value of an option counts."""
    clauses: list[tuple[Token, list[Token]]] = [(Token(""), [])]
    takes_short = False
    for word in command:
        takes_short = bool(_MPI_OR_SLURM.fullmatch(word.text)) or (
            takes_short and not re.search(r"python|\.py$|sh$", word.text)
        )
        if found := _OPTION.fullmatch(word.text) or (
            takes_short and _SHORT_OPTION.fullmatch(word.text)
        ):
            name = _SHORT_OPTIONS.get(found[1]) or option_name(found[1])
            launch.spellings[name] = found[1]
            flag = word._replace(text=name)
            clauses.append((flag, [word._replace(text=found[2])] if found[2] else []))
        elif word.doubt and MORE_OPTIONS.fullmatch(word.text):
            launch.unread.append(f"{word.text} (line {word.line})")
            clauses[-1][1].append(word)
        elif word.text != "-":  # the dash of a YAML list
            clauses[-1][1].append(word)
    for flag, values in clauses[1:]:
        if flag.text in _LISTS and values:
            doubt = max(word.doubt for word in values)
            values = [Token(",".join(word.text for word in values), doubt=doubt)]
        value = _option_value(values)._replace(line=flag.line)
        earlier = launch.options.get(flag.text) or launch.conditional.get(flag.text)
        if not flag.doubt:
            launch.options[flag.text] = value
        elif earlier is None:
            launch.conditional[flag.text] = value._replace(doubt=flag.doubt)
        elif earlier.text != value.text:
            launch.options[flag.text] = value._replace(doubt=flag.doubt)
    for name in launch.options:
        launch.conditional.pop(name, None)


def _option_value(values: list[Token]) -> Token:
    """The first word, and the next ones while they continue an expression such as `[0] + [1]`."""
    text, doubt = "", ""
    for word in values:
        is_open = text.count("(") > text.count(")") or text.count("[") > text.count("]")
        if text and not (is_open or text[-1] in "+*" or word.text[0] in "+*"):
            break
        text, doubt = text + word.text, doubt or word.doubt
    text = text.rstrip(",;") if "[" in text else text.rstrip(",;]")
    return Token(text or "true", doubt=doubt)
