"""What the library knows of any metric. docs/development.md says how to add one."""

from collections.abc import Callable
from dataclasses import dataclass

from episodic_cm.core.run import Run
from episodic_cm.core.text import capitalized


def _always_applies(_: Run) -> str:
    return ""


@dataclass(frozen=True, kw_only=True)
class Metric:
    """An entry. `counts.py` and `means.py` each add how their metrics are computed."""

    name: str  # as it stands within a sentence
    meaning: str  # for a reader who is new to it; it follows "<the_name> is"
    article: str = "the "
    is_users: bool = False  # whether the name is the user's own, and so keeps its case
    lowest: float = 0
    highest: float = 1
    in_percent: bool = True  # or else it prints as it is
    lower_is_better: bool = False
    by_episode: bool = False  # whether a run's value is the mean of its episodes'
    is_share: bool = False  # whether it is a plain share of some queries
    why_not: Callable[[Run], str] = _always_applies  # or why it does not apply to a run

    @property
    def the_name(self) -> str:
        """Its name with any article: "the accuracy", but "Cohen's kappa"."""
        return self.article + self.name

    @property
    def title(self) -> str:
        """Its name as a heading."""
        return self.name if self.is_users else capitalized(self.name)

    @property
    def range(self) -> tuple[float, float]:
        """The values that it can take."""
        return self.lowest, self.highest

    @property
    def rare_terms(self) -> int:
        """How many terms for rare classes its variance has."""
        return 0
