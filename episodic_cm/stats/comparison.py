"""All that a comparison of two runs finds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.collecting.merging import numbered_alike, union
from episodic_cm.core.run import Run
from episodic_cm.stats import differences, pairing, tables
from episodic_cm.stats.accuracy import Estimate
from episodic_cm.stats.differences import Pair
from episodic_cm.stats.populations import choose_over


@dataclass(frozen=True, eq=False)
class Findings:
    """The tests of a against b, and what they rest on."""

    a: Run
    b: Run
    difference: Estimate
    p_value: float
    paired: bool
    per_class: pd.DataFrame
    per_class_over: str
    over_classes: Estimate

    @property
    def differing_metadata(self) -> dict[str, tuple[Any, Any]]:
        """The values of a and of b, or None, for each key on which they differ."""
        a, b = self.a.metadata, self.b.metadata
        return {
            key: (a.get(key), b.get(key)) for key in a | b if a.get(key) != b.get(key)
        }

    @property
    def classes_in_one_run(self) -> int:
        """The number of classes with queries in one run but not in the other."""
        recalls = self.per_class[["recall_a", "recall_b"]].to_numpy()
        return int(np.count_nonzero(np.isnan(recalls).sum(axis=1) == 1))


def compare_runs(a: Run, b: Run, over: str | None, confidence: float) -> Findings:
    """Test two runs, on the episodes that they share if there are enough of them."""
    over = choose_over(over, a, b, classes=True)
    class_over = choose_over(None if over == "classes" else over, a, b)
    pair = pair_up(a, b)
    overall = differences.accuracy_difference(pair, over, confidence)
    columns = differences.recall_differences(pair, class_over, confidence)
    per_class = tables.class_table(pair.a.classes, columns, class_over)
    over_classes, _ = differences.accuracy_difference(pair, "classes", confidence)
    return Findings(a, b, *overall, pair.paired, per_class, class_over, over_classes)


def pair_up(a: Run, b: Run) -> Pair:
    """Return what the tests see of two runs, or refuse to compare them."""
    classes = union([a.classes, b.classes])
    sample_ids, episodes = numbered_alike([a, b], classes)
    if not (shared := pairing.shared_episodes(*episodes)):
        pairing.check_comparable(*episodes)
    first, second = (
        Run(classes, each, sample_ids=sample_ids) for each in shared or episodes
    )
    return Pair(first, second, bool(shared))
