"""All that a comparison of two runs finds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.collecting.merging import numbered_like, union
from episodic_cm.core.run import Run
from episodic_cm.stats import differences, pairing, tables
from episodic_cm.stats.accuracy import Estimate


@dataclass(frozen=True, eq=False)
class Findings:
    """The tests of a against b, and what they rest on."""

    a: Run
    b: Run
    difference: Estimate
    p_value: float
    paired: bool
    per_class: pd.DataFrame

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


def compare_runs(a: Run, b: Run, confidence: float) -> Findings:
    """Test two runs, on the episodes that they share if there are enough of them."""
    classes = union([a.classes, b.classes])
    episodes = numbered_like(classes, a), numbered_like(classes, b)
    if shared := pairing.shared_episodes(*episodes):
        overall = differences.paired_accuracy(*shared, confidence)
    else:
        pairing.check_comparable(*episodes)
        overall = differences.unpaired_accuracy(*episodes, confidence)
    columns = differences.recall_differences(
        *(shared or episodes), bool(shared), len(classes), confidence
    )
    return Findings(a, b, *overall, bool(shared), tables.class_table(classes, columns))
