"""The runs of one simulated study, together with their true values."""

import numpy as np

import episodic_cm as ecm

AVERAGE = "Average"


class KnownStudy:
    """A study whose table has a row for each method and a column for each setting.

    `across` names the key that tells a cell's runs apart, if it has several. With
    `has_average`, the table ends in the mean over the settings.
    """

    def __init__(self, metric="episode_accuracy", across=None, has_average=False):
        self.metric, self.across, self.has_average = metric, across, has_average
        self.runs = []
        self._truths = {}

    def add_run(self, method, setting=0, number=0, *, truth, **options):
        """Return a new, empty run of a cell. `number` is its seed or its fold."""
        metadata = {"method": method, "setting": setting}
        if self.across:
            metadata[self.across] = number
        run = ecm.EpisodeAggregator(metadata=metadata, **options)
        self.runs.append(run)
        self._truths.setdefault(method, {})[setting] = truth
        return run

    def truth(self, method, setting):
        """Return the true value of a cell, or of a method's average."""
        of_settings = self._truths[method]
        if setting == AVERAGE:
            return np.mean(list(of_settings.values()))
        return of_settings[setting]

    def runs_of(self, method, setting):
        """Return the runs of one cell."""
        return [
            run
            for run in self.runs
            if run.metadata["method"] == method and run.metadata["setting"] == setting
        ]

    def table(self):
        """Return the study's table, with the default settings."""
        return ecm.table(
            self.runs,
            rows="method",
            columns="setting",
            across=self.across,
            average="setting" if self.has_average else None,
            metric=self.metric,
        )

    def compare(self):
        """Compare method 0 with method 1 in the last setting."""
        last = self.runs[-1].metadata["setting"]
        a, b = self.runs_of(0, last), self.runs_of(1, last)
        return ecm.compare(a, b, metric=self.metric)
