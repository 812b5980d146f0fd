"""The module by which the pickles of releases 0.1 to 0.4 name `Estimate`."""

from episodic_cm.stats.inference.estimate import Estimate

__all__ = ["Estimate"]
