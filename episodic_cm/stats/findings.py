"""All that a comparison finds, of two runs or of two sets of trainings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.core import Array
from episodic_cm.core.classes import Classes
from episodic_cm.core.repeats import without_repeats
from episodic_cm.core.run import Run
from episodic_cm.core.text import scope_text
from episodic_cm.stats import differences, frames, pairing, trainings
from episodic_cm.stats.accuracy import Estimate, error_level
from episodic_cm.stats.confusions import changed_pairs
from episodic_cm.stats.scopes import choose_over


@dataclass(frozen=True, eq=False)
class Findings:
    """The tests of a against b. Each side is a run, or several, of the same classes."""

    names: tuple[str, str]
    a: Sequence[Run]
    b: Sequence[Run]
    tested: tuple[Sequence[Run], Sequence[Run]]  # the episodes that the tests read
    difference: Estimate
    p_value: float
    paired: bool
    per_class: pd.DataFrame
    over_classes: Estimate | None = None

    @property
    def classes(self) -> Classes:
        """The classes of both sides."""
        return self.a[0].classes

    @property
    def class_scope(self) -> str:
        """What the intervals of the classes are over, and how many those were."""
        return scope_text(self.per_class.attrs["over"], self.per_class.attrs["units"])

    @property
    def differing_metadata(self) -> dict[str, tuple[list[Any], list[Any]]]:
        """The values of both sides, or None, for each key on which they differ."""
        keys = dict.fromkeys(key for run in (*self.a, *self.b) for key in run.metadata)
        values = {key: (_values(self.a, key), _values(self.b, key)) for key in keys}
        return {key: (a, b) for key, (a, b) in values.items() if a != b}

    @property
    def classes_in_one_run(self) -> int:
        """The number of classes with queries on one side but not on the other."""
        recalls = self.per_class[["recall_a", "recall_b"]].to_numpy()
        return int(np.count_nonzero(np.isnan(recalls).sum(axis=1) == 1))

    @property
    def accuracies(self) -> list[float]:
        """The mean accuracy of each side, on the episodes that were tested."""
        return [float(trainings.accuracies(side).mean()) for side in self.tested]

    def changes(self, k: int, of_each_class: int = 0) -> pd.DataFrame:
        """Return `changed_pairs` as a table, the largest change first."""
        true, pred, a, b = changed_pairs(*self.tested, k, of_each_class)
        order = np.argsort(-abs(a - b), kind="stable")
        table = frames.pair_table(self.classes, true[order], pred[order])
        return table.assign(rate_a=a[order], rate_b=b[order], difference=(a - b)[order])


def compare_runs(
    a: Run,
    b: Run,
    names: tuple[str, str],
    over: str | None,
    paired: bool | None,
    confidence: float,
) -> Findings:
    """Test two runs, on the episodes that they share if there are enough of them."""
    error_level(confidence)
    a, b = pairing.aligned([a, b])
    choose_over(over, without_repeats(a), without_repeats(b), classes=True)
    runs = pairing.pair_up(a, b, paired)
    over = choose_over(over, runs.a, runs.b, classes=True)
    class_over = choose_over(None if over == "classes" else over, runs.a, runs.b)
    overall = differences.accuracy_difference(runs, over, confidence)
    recalls = differences.recall_differences(runs, class_over, confidence)
    table = _class_table(a.classes, recalls, confidence)
    frames.with_scope(table, class_over, *runs.distinct)
    over_classes, _ = overall
    if over != "classes":
        over_classes, _ = differences.accuracy_difference(runs, "classes", confidence)
    tested = [runs.a], [runs.b]
    return Findings(names, [a], [b], tested, *overall, runs.paired, table, over_classes)


def compare_trainings(
    a: Sequence[Run],
    b: Sequence[Run],
    names: tuple[str, str],
    paired: bool,
    confidence: float,
) -> Findings:
    """Test two methods, with each of their trainings as one observation."""
    if paired and len(a) != len(b):
        raise ValueError(
            f"paired=True matches trainings by position, but there are {len(a)} "
            f"against {len(b)}"
        )
    for side, name in zip((a, b), names, strict=True):
        trainings.refuse_copies(side, f"the runs of {name}")
        trainings.check_one_method(side, f"the runs of {name}")
    runs = pairing.aligned([*a, *b])
    a, b = runs[: len(a)], runs[len(a) :]
    pairing.check_ways(a[0].episodes, b[0].episodes, *names)
    pairing.check_classes([run.episodes for run in a], [run.episodes for run in b])
    first, second = ([without_repeats(run) for run in side] for side in (a, b))
    means = trainings.accuracies(first), trainings.accuracies(second)
    overall = trainings.figure_test(
        first, second, means, confidence, paired=paired, is_accuracy=True
    )
    recalls = trainings.recall_differences(first, second, confidence, paired=paired)
    table = _class_table(runs[0].classes, recalls, confidence)
    table.attrs |= {"over": "trainings", "units": overall[0].n}
    return Findings(names, a, b, (first, second), *overall, paired, table)


def _class_table(
    classes: Classes, tests: list[Array], confidence: float
) -> pd.DataFrame:
    a, b, half_width, p_value = tests
    p_adjusted = _benjamini_hochberg(p_value)
    columns = {
        "recall_a": a,
        "recall_b": b,
        "difference": a - b,
        "low": np.maximum(a - b - half_width, -1),
        "high": np.minimum(a - b + half_width, 1),
        "p_adjusted": p_adjusted,
        "significant": p_adjusted < 1 - confidence,
    }
    return frames.class_table(classes, columns)


def _benjamini_hochberg(p_values: Array) -> Array:
    # scipy.stats has this too, but takes half a second to import.
    tested = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))][::-1]
    scaled = p_values[tested] * len(tested) / np.arange(len(tested), 0, -1)
    adjusted = p_values.copy()
    adjusted[tested] = np.minimum.accumulate(scaled)
    return adjusted


def _values(runs: Sequence[Run], key: str) -> list[Any]:
    values = [run.metadata.get(key) for run in runs]
    return [value for n, value in enumerate(values) if value not in values[:n]]
