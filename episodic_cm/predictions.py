"""Runs from a table of predictions."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from episodic_cm.aggregator import EpisodeAggregator
from episodic_cm.inputs.predictions import read_predictions
from episodic_cm.results import holding, run_of

if TYPE_CHECKING:
    import pandas as pd


def from_predictions(
    frame: pd.DataFrame,
    *,
    episode: Hashable,
    true: Hashable,
    pred: Hashable,
    sample: Hashable | None = None,
    **options: Any,
) -> EpisodeAggregator:
    """Make an aggregator from a table with a row for each query.

    An episode's classes are those that occur in it, as true or as predicted. So a
    class on offer that had no query and was never predicted is not counted as on offer.

    Parameters
    ----------
    frame : DataFrame
        Its rows may be in any order.
    episode : column name
        The id of each query's episode.
    true, pred : column name
        Class ids, not local labels.
    sample : column name, optional
        The id of each query's sample, as for `query_ids`.
    **options
        Those of `EpisodeAggregator`, such as `class_names` and `metadata`.

    Returns
    -------
    EpisodeAggregator

    Raises
    ------
    ValueError
        If a column is unknown or has missing values.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"task": [0, 0, 1], "y": list("aba"), "guess": list("abc")})
    >>> from_predictions(rows, episode="task", true="y", pred="guess")
    <EpisodeAggregator: 3 classes, 2 episodes>
    """
    columns = {"episode": episode, "true": true, "pred": pred}
    if sample is not None:
        columns["sample"] = sample
    empty = run_of(EpisodeAggregator(**options))
    return holding(EpisodeAggregator, read_predictions(frame, columns, empty))
