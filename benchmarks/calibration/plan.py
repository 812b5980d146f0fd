"""How much of the calibration to run."""

import math
from typing import NamedTuple

RERUN_FACTOR = 5  # a figure that misses its aim is measured on so many times the runs


class Plan(NamedTuple):
    """The size of a calibration, and which designs or protocols it covers."""

    size: float = 1  # as a share of the full one
    only: tuple = ()  # texts, one of which the name of a design must contain
    most_designs: float = math.inf  # of each grid

    def scaled(self, count):
        """Scale a number of runs or episodes. A spread needs at least two."""
        return max(2, round(self.size * count))

    def chosen(self, designs, name_of=str):
        """Return the designs to run, each after its number in the full list.

        The number seeds a design, so it gives the same figures when it is run alone.
        """
        chosen = [
            (number, design)
            for number, design in enumerate(designs)
            if self._is_wanted(name_of(design))
        ]
        if not chosen:
            raise SystemExit(f"No name contains any of {list(self.only)}")
        step = max(1, math.ceil(len(chosen) / self.most_designs))
        return chosen[::step]

    def _is_wanted(self, name):
        return not self.only or any(text.lower() in name.lower() for text in self.only)


SMOKE_TEST = Plan(size=0.005, most_designs=3)
