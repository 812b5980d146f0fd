"""Whether the pairs of classes met often enough to rank their confusions."""

import math
from dataclasses import dataclass

import numpy as np

from episodic_cm.core.types import Array

FEW_MEETINGS = 5
ENOUGH_MEETINGS = 20


@dataclass(frozen=True)
class Coverage:
    """How many ordered pairs of different classes met 0, 1, 2, ... times."""

    histogram: Array
    is_exact: bool  # or else scaled up from a sample of the classes

    @property
    def pairs(self) -> int:
        """The number of pairs."""
        return int(self.histogram.sum())

    @property
    def pairs_met(self) -> int:
        """The number of pairs that have exposure."""
        return int(self.histogram[1:].sum())

    @property
    def mean(self) -> float:
        """The meetings of the average pair. There must be a pair."""
        return float(self.histogram @ np.arange(len(self.histogram)) / self.pairs)

    @property
    def median(self) -> float:
        """The meetings of the median pair. There must be a pair."""
        middle = [(self.pairs - 1) // 2, self.pairs // 2]
        return float(np.searchsorted(self.histogram.cumsum(), middle, "right").mean())

    @property
    def provisional(self) -> bool:
        """Whether the ranking of confusions rests on too few meetings."""
        return self.pairs > 0 and self.median < FEW_MEETINGS

    def episodes_needed(self, episodes: int) -> int | None:
        """Estimate when the median pair will have met enough; None if it may never."""
        # With classes drawn evenly, meetings are close to Poisson: the median stays
        # within one of the mean, and the mean is the finer guide.
        typical = self.mean if abs(self.mean - self.median) < 1 else self.median
        if not typical:
            return None
        needed = episodes * ENOUGH_MEETINGS / typical
        return math.ceil(float(f"{needed:.2g}"))
