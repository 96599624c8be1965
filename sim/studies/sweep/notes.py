"""The notes of many runs, gathered into a few."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from sim.studies.sweep.store import PointResult
from sim.tables.studies import StudyNotes

_MOST_PARTIAL = 12


def gathered(answers: Sequence[PointResult], which: Callable[[list[int]], str]) -> StudyNotes:
    """`which` says where a note holds that only some runs have, from their positions."""
    return StudyNotes(*(_gathered(answers, key, which) for key in StudyNotes._fields))


def _gathered(
    answers: Sequence[PointResult], key: str, which: Callable[[list[int]], str]
) -> list[str]:
    """Those that all runs share, and then the commonest of the others."""
    holders: dict[str, list[int]] = defaultdict(list)
    for number, answer in enumerate(answers):
        for note in answer[key]:
            holders[note].append(number)
    ran = sum(not answer["error"] for answer in answers)
    partial = [(note, runs) for note, runs in holders.items() if len(runs) < ran]
    partial.sort(key=lambda pair: -len(pair[1]))
    notes = [note for note, runs in holders.items() if len(runs) == ran]
    notes += [f"{which(runs)}: {note}" for note, runs in partial[:_MOST_PARTIAL]]
    if rest := partial[_MOST_PARTIAL:]:
        notes.append(f"Rarer notes are left out: {len(rest):,}. Run a point alone to see its own.")
    return notes
