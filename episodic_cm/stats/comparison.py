"""All that a comparison finds, of two runs or of two sets of trainings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.collecting.merging import numbered_alike, union
from episodic_cm.core.classes import Classes
from episodic_cm.core.run import Run
from episodic_cm.core.types import Array
from episodic_cm.stats import differences, pairing, tables
from episodic_cm.stats.accuracy import Estimate, mean_of
from episodic_cm.stats.differences import Pair
from episodic_cm.stats.populations import choose_over
from episodic_cm.stats.rates import class_rates, ratio
from episodic_cm.stats.t_tests import welch_freedom, welch_test


@dataclass(frozen=True, eq=False)
class Findings:
    """The tests of a against b. Each side is a run, or several, of the same classes."""

    names: tuple[str, str]
    a: Sequence[Run]
    b: Sequence[Run]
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
    def per_class_over(self) -> str:
        """What the intervals of the classes are over."""
        return str(self.per_class.attrs["over"])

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


def compare_runs(
    a: Run, b: Run, names: tuple[str, str], over: str | None, confidence: float
) -> Findings:
    """Test two runs, on the episodes that they share if there are enough of them."""
    over = choose_over(over, a, b, classes=True)
    class_over = choose_over(None if over == "classes" else over, a, b)
    a, b = aligned([a, b])
    pair = pair_up(a, b)
    overall = differences.accuracy_difference(pair, over, confidence)
    columns = differences.recall_differences(pair, class_over, confidence)
    per_class = tables.class_table(a.classes, columns, class_over)
    over_classes, _ = differences.accuracy_difference(pair, "classes", confidence)
    return Findings(names, [a], [b], *overall, pair.paired, per_class, over_classes)


def compare_trainings(
    a: Sequence[Run], b: Sequence[Run], names: tuple[str, str], confidence: float
) -> Findings:
    """Test two methods, with each of their trainings as one observation."""
    for side, name in zip((a, b), names, strict=True):
        refuse_copies(side, f"the runs of {name}")
    runs = aligned([*a, *b])
    a, b = runs[: len(a)], runs[len(a) :]
    for run in runs[1:]:
        pairing.check_ways(runs[0].episodes, run.episodes, "one run", "another")
    pairing.check_classes([run.episodes for run in a], [run.episodes for run in b])
    means = [
        np.array([mean_of(run.episodes.accuracy).mean for run in side])
        for side in (a, b)
    ]
    difference, p_value = welch_test(means[0], means[1], confidence)

    (mean_a, of_a, n_a), (mean_b, of_b, n_b) = map(_recalls, (a, b))
    freedom = welch_freedom(of_a, n_a, of_b, n_b)
    columns = differences.tested_columns(
        mean_a, mean_b, of_a + of_b, freedom, confidence
    )
    per_class = tables.class_table(runs[0].classes, columns, "trainings")
    return Findings(
        names, a, b, replace(difference, over="trainings"), p_value, False, per_class
    )


def aligned(runs: Sequence[Run]) -> list[Run]:
    """Return runs whose classes and samples are numbered alike."""
    classes = union([run.classes for run in runs])
    groups = {
        i: group for run in runs[::-1] for i, group in run.classes.group_of.items()
    }
    classes = replace(classes, group_of=groups)
    sample_ids, parts = numbered_alike(runs, classes)
    return [
        Run(classes, part, run.ignore_index, run.metadata, sample_ids)
        for run, part in zip(runs, parts, strict=True)
    ]


def pair_up(a: Run, b: Run) -> Pair:
    """Return what the tests see of two aligned runs, or refuse to compare them."""
    if shared := pairing.shared_episodes(a.episodes, b.episodes):
        return Pair(replace(a, source=shared[0]), replace(b, source=shared[1]), True)
    pairing.check_classes([a.episodes], [b.episodes])
    pairing.check_ways(a.episodes, b.episodes, "a", "b")
    return Pair(a, b, False)


def refuse_copies(trainings: Sequence[Run], name: str) -> None:
    """Refuse one run that stands for two trainings, which would narrow the interval."""
    for number, run in enumerate(trainings):
        if run in trainings[:number] and len(run.episodes) > 1:
            raise ValueError(
                f"{name} hold one run twice; each must be another training"
            )


def _recalls(trainings: Sequence[Run]) -> tuple[Array, Array, Array]:
    """Return each class's mean recall, the variance of that, and its trainings."""
    recalls = np.array([class_rates(run)["recall"] for run in trainings])
    n = np.count_nonzero(~np.isnan(recalls), axis=0)
    mean = ratio(np.nansum(recalls, axis=0), n)
    return mean, ratio(np.nansum((recalls - mean) ** 2, axis=0), n * (n - 1)), n


def _values(runs: Sequence[Run], key: str) -> list[Any]:
    values = [run.metadata.get(key) for run in runs]
    return [value for n, value in enumerate(values) if value not in values[:n]]
