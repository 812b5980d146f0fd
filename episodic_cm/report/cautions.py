"""What a reader must know about some runs before trusting their numbers.

The report, the pages and the paragraphs for a paper all take their cautions from here.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from episodic_cm.core.fingerprints import list_fingerprints
from episodic_cm.core.repeats import count_tasks, repeats_among, restart_of
from episodic_cm.core.run import Kind, Run, cached_on_run
from episodic_cm.core.text import counted, percent
from episodic_cm.stats.inference.chance import is_below_chance, is_near_chance
from episodic_cm.stats.samples.mistakes import (
    count_asked,
    episodes_with_a_subject_twice,
)


class Caution(NamedTuple):
    """A fact about some runs."""

    label: str
    text: str  # whole sentences
    advice: str = ""  # for the author, who can call the library


class Oddities(NamedTuple):
    """What sets a run apart from a tidy one. Each is zero or False if nothing does."""

    repeats: int = 0
    tries: int = 0  # the episodes, or answers on a test set, if some are tries
    tasks: int = 0  # the tasks, or samples, that those are tries of
    restart: int = 0  # the episode at which the class lists start again
    may_be_batches: bool = False
    subject_twice: int = 0  # the episodes with one among both supports and queries
    no_answers: int = 0
    below_chance: bool = False
    near_chance: bool = False


@cached_on_run
def oddities_of(run: Run) -> Oddities:
    """Look for all that a caution can be about."""
    found = Oddities(
        no_answers=int(run.no_answers.sum()),
        below_chance=is_below_chance(run),
        near_chance=is_near_chance(run),
    )
    if run.kind is Kind.MATRIX:
        return found
    episodes = run.episodes
    repeats = int(repeats_among(episodes).sum())
    tries, tasks = len(episodes) - repeats, count_tasks(episodes)
    if run.kind in Kind.FIXED and "queries" in run.roles:
        tries = int(run.true_totals.sum())
        tasks = count_asked(run)
    if tasks < tries:
        found = found._replace(tries=tries, tasks=tasks)
    if run.subject_of and len(run.roles) == 2:
        found = found._replace(subject_twice=episodes_with_a_subject_twice(run))
    return found._replace(
        repeats=repeats,
        restart=restart_of(episodes) or 0,
        may_be_batches=_may_be_batches(run),
    )


def cautions_of(runs: Sequence[Run]) -> list[Caution]:
    """Return the cautions that apply to one run, or to any of several."""
    cautions = []
    for field, caution_about in _WORDING.items():
        if affected := [run for run in runs if getattr(oddities_of(run), field)]:
            caution = caution_about(affected)
            if len(runs) > 1:
                opening = f"In {len(affected):,} of the {len(runs):,} runs,"
                caution = caution._replace(text=after(opening, caution.text))
            cautions.append(caution)
    return cautions


def after(opening: str, sentence: str) -> str:
    """Put some words before a sentence of ours."""
    return f"{opening} {sentence[0].lower()}{sentence[1:]}"


def _may_be_batches(run: Run) -> bool:
    """Tell whether several episodes look as the batches of one test set would."""
    episodes = run.episodes
    if len(episodes) < 2 or "supports" in run.roles:
        return False
    first_two = list_fingerprints(episodes.between(0, 2))  # which mostly settle it
    return bool(
        first_two[0] == first_two[1]
        and (list_fingerprints(episodes) == first_two[0]).all()
    )


def _total(runs: list[Run], field: str) -> int:
    return sum(getattr(oddities_of(run), field) for run in runs)


def _repeats(runs: list[Run]) -> Caution:
    repeats = counted(_total(runs, "repeats"), "episode")
    text = f"{repeats} came before. They count, but narrow no interval."
    return Caution("Repeats", text)


def _tries(runs: list[Run]) -> Caution:
    kind, task = (
        ("answer", "sample") if runs[0].kind in Kind.FIXED else ("episode", "task")
    )
    tries = counted(_total(runs, "tries"), kind)
    tasks = counted(_total(runs, "tasks"), task)
    text = f"{tries} are tries of {tasks}. "
    text += f"All count, and intervals take each {task} as one."
    return Caution("Tries", text)


def _restart(runs: list[Run]) -> Caution:
    where = f" at episode #{oddities_of(runs[0]).restart}" if len(runs) == 1 else ""
    return Caution(
        "Cycle",
        f"The class lists start again{where}, with other answers.",
        "That is right for a cycle, and wrong if a second model was added.",
    )


def _batches(_: list[Run]) -> Caution:
    return Caution(
        "Batches?",
        "All episodes have one class list, as the batches of one test set would. Each "
        "weighs alike in the mean accuracy, whatever its size.",
        "If they are batches, use add_queries.",
    )


def _subject_twice(runs: list[Run]) -> Caution:
    episodes = counted(_total(runs, "subject_twice"), "episode")
    return Caution(
        "Subjects",
        f"{episodes} had one subject among both supports and queries, which may bias "
        "the result.",
    )


def _no_answers(runs: list[Run]) -> Caution:
    rate = _total(runs, "no_answers") / sum(int(run.true_totals.sum()) for run in runs)
    text = f"{percent(rate, 2)} of the queries got no answer, which counts as wrong."
    return Caution("No answer", text)


def _below_chance(_: list[Run]) -> Caution:
    return Caution(
        "Caution",
        "The accuracy is below chance.",
        "The highest score wins, so if pred holds distances, pass their negatives; or "
        "else check that gt and pred use the same labels.",
    )


def _near_chance(_: list[Run]) -> Caution:
    return Caution(
        "Caution",
        "The accuracy cannot be told from chance.",
        "If gt or pred holds class ids, pass label_space='global'; or else check that "
        "the labels and scores follow the order of the class list.",
    )


# By the field of `Oddities` that calls for the caution.
_WORDING: dict[str, Callable[[list[Run]], Caution]] = {
    "repeats": _repeats,
    "tries": _tries,
    "restart": _restart,
    "may_be_batches": _batches,
    "below_chance": _below_chance,
    "near_chance": _near_chance,
    "subject_twice": _subject_twice,
    "no_answers": _no_answers,
}
