"""Choose the samples that a gallery shows."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from episodic_cm.core.run import Run
from episodic_cm.core.types import Array
from episodic_cm.stats import samples
from episodic_cm.stats.sample_tables import chosen_mistakes, supports_of


class Exhibit(NamedTuple):
    """A mistaken sample. Samples and classes are positions in the run's lists."""

    sample: int
    errors: int  # among the chosen mistakes
    chances: int  # the queries in which it could have made one of those
    taken_for: int
    supports: list[tuple[int, int]]  # each support that drew it, and how often


def exhibits(
    run: Run, k: int, true: object, pred: object, supports: int
) -> list[Exhibit]:
    """Return the most suspect samples, or the most mistaken in a row, column or cell.

    For a cell, each comes with up to `supports` supports.
    """
    found = chosen_mistakes(run, true, pred)
    uses, class_of = samples.uses_of(run), run.episodes.offers["classes"]
    errors = np.bincount(found.sample, minlength=len(run.sample_ids))
    if not errors.any():
        return []
    chances = uses.queries
    if pred is None:
        order = samples.most_suspect_first(uses)
    else:
        chances = _queries_beside(run, class_of[found.pred_offer[0]])
        order = np.lexsort((chances, -errors))
    taken_for = samples.commonest(found.sample, class_of[found.pred_offer], len(errors))
    drawing = supports_of(run, found.pred_offer) if None not in (true, pred) else None
    chosen = []
    for sample in order[errors[order] > 0][:k].tolist():
        drew = []
        if drawing is not None:
            own = drawing.take(np.flatnonzero(found.sample == sample))["support"]
            drew = Counter(own.tolist()).most_common(supports)
        chosen.append(
            Exhibit(
                sample,
                int(errors[sample]),
                int(chances[sample]),
                int(taken_for[sample]),
                drew,
            )
        )
    return chosen


def _queries_beside(run: Run, rival: int) -> Array:
    """Count, for each sample, the queries in which a class was on offer."""
    offers = run.episodes.offers
    episodes = offers.rows[offers["classes"] == rival]
    queries = run.episodes.tables["queries"].take(episodes)
    return np.bincount(queries["query"], minlength=len(run.sample_ids))
