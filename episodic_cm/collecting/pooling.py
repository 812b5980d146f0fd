"""Merge runs of one model that differ only in how their episodes were drawn."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from episodic_cm.collecting.merging import merge_runs
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.keys import check_keys, settings_text, sort_key
from episodic_cm.core.run import Run


def pooled(runs: Sequence[Run], keys: Sequence[str]) -> Run:
    """Merge runs in the order of some metadata keys, and drop those keys.

    The episode ids go too, since each seed may number its episodes from 0.
    """
    check_keys(runs, {"pool": keys})
    for number, run in enumerate(runs):
        if run.has_episodes and len(run.episodes) == 1:
            raise ValueError(
                f"pool= is for seeds that redraw episodes, but run {number} is a fixed "
                "test set; give such runs to table(across=), or to compare() as a list"
            )

    def place(run: Run) -> list[tuple[float, str]]:
        return [sort_key(run.metadata[key]) for key in keys]

    ordered = sorted(runs, key=place)
    for first, second in pairwise(ordered):
        if place(first) == place(second):
            raise ValueError(
                f"two runs to pool have {settings_text(first.metadata, keys)}; drop a "
                "copy, or merge the parts of one evaluation first"
            )
    return merge_runs([_anonymous(run, keys) for run in ordered])


def _anonymous(run: Run, keys: Sequence[str]) -> Run:
    metadata = {key: value for key, value in run.metadata.items() if key not in keys}
    no_ids = np.full(len(run.episodes), None)
    return replace(run, metadata=metadata, source=Episodes(no_ids, run.episodes.tables))
