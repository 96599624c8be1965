"""The notes of many runs, gathered into a few."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from sim.studies.sweep.store import PointResult
from sim.tables.studies import StudyNotes

_MOST_PARTIAL = 20


def gathered(answers: Sequence[PointResult], which: Callable[[list[int]], str]) -> StudyNotes:
    """`gathered_notes` for the points that ran."""
    ran = [number for number, answer in enumerate(answers) if not answer["error"]]
    each = ([answers[x][key] for x in ran] for key in StudyNotes._fields)
    return StudyNotes(
        *(gathered_notes(x, lambda some: which([ran[y] for y in some])) for x in each)
    )


def gathered_notes(each: Sequence[Sequence[str]], which: Callable[[list[int]], str]) -> list[str]:
    """The notes that all runs share, and then the commonest of the others.

    `which` says where one of those holds, from the positions of the runs that have it.
    """
    holders: dict[str, list[int]] = defaultdict(list)
    for number, notes in enumerate(each):
        for note in dict.fromkeys(notes):
            holders[note].append(number)
    partial = [(note, runs) for note, runs in holders.items() if len(runs) < len(each)]
    partial = _merged(partial)
    partial.sort(key=lambda pair: -len(pair[1]))
    found = [note for note, runs in holders.items() if len(runs) == len(each)]
    found += [f"{which(runs)}: {note}" for note, runs in partial[:_MOST_PARTIAL]]
    if rest := partial[_MOST_PARTIAL:]:
        found.append(f"Rarer notes are left out: {len(rest):,}. Run a point alone to see its own.")
    return found


def _merged(notes: list[tuple[str, list[int]]]) -> list[tuple[str, list[int]]]:
    """Three or more that differ only in their figures, and are of different runs, become one."""
    alike: dict[str, list[tuple[str, list[int]]]] = defaultdict(list)
    for note, runs in notes:
        alike[re.sub(r"\b\d[\d,.]*", "", note)].append((note, runs))
    found = []
    for some in alike.values():
        runs = sorted(run for _, own in some for run in own)
        if len(some) > 2 and len(set(runs)) == len(runs):
            found.append((f"{some[0][0]} These figures are the first's.", runs))
        else:
            found += some
    return found
