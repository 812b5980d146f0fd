"""What happened to each sample, as a query and as a support."""

from typing import NamedTuple

import numpy as np

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import ranges, starts_of
from episodic_cm.core.run import Run, kept_on_run
from episodic_cm.core.types import Array
from episodic_cm.stats.rates import ratio

# A sample's error rate leans toward the run's by this many queries.
_PRIOR_QUERIES = 2


class Mistakes(NamedTuple):
    """Every wrong query, in the order of the episodes."""

    episode: Array
    sample: Array
    true_offer: Array
    pred_offer: Array


class Uses(NamedTuple):
    """How often each sample was a query, a wrong one, and a support."""

    queries: Array
    errors: Array
    supports: Array


def require_query_ids(run: Run) -> None:
    """Refuse to speak of samples without knowing them."""
    if "queries" not in run.roles:
        raise ValueError(
            "this needs the ids of the samples; pass query_ids= to add_episode, "
            "and support_ids= with support_labels= to see the supports too"
        )


@kept_on_run
def mistakes_of(run: Run) -> Mistakes:
    """Return the wrong queries of a run."""
    parts, episodes_done, offers_done = [], 0, 0
    for chunk in run.episodes.chunks():
        cells = chunk.cells
        wrong = np.flatnonzero(cells.columns["true"] != cells.columns["pred"])
        count = cells["count"]
        queries = ranges(starts_of(count)[wrong], count[wrong])
        cell = wrong.repeat(count[wrong])
        parts.append(
            (
                cells.rows[cell] + episodes_done,
                chunk.tables["queries"].columns["query"][queries].astype(np.int64),
                chunk.offers_of("true")[cell] + offers_done,
                chunk.offers_of("pred")[cell] + offers_done,
            )
        )
        episodes_done += len(chunk)
        offers_done += chunk.offers.starts[-1]
    return Mistakes(*map(np.concatenate, zip(*parts, strict=True)))


@kept_on_run
def uses_of(run: Run) -> Uses:
    """Count the uses of each sample."""
    size = len(run.sample_ids)
    queries, *supports = (_histogram(c, size) for c in run.episodes.sample_columns)
    errors = np.bincount(mistakes_of(run).sample, minlength=size)
    return Uses(queries, errors, supports[0] if supports else np.zeros(size, np.int64))


def most_suspect_first(uses: Uses) -> Array:
    """Order the samples by their error rate, pulled toward that of the run."""
    overall = uses.errors.sum() / uses.queries.sum()
    score = (uses.errors + _PRIOR_QUERIES * overall) / (uses.queries + _PRIOR_QUERIES)
    return np.argsort(-score, kind="stable")


def commonest(groups: Array, values: Array, size: int) -> Array:
    """Return the most common value in each group, the lowest on a tie; -1 if none."""
    span = int(values.max(initial=0)) + 1
    pairs, counts = np.unique(groups * span + values, return_counts=True)
    group, value = np.divmod(pairs, span)
    order = np.lexsort((-counts, group))
    firsts = order[np.flatnonzero(np.diff(group[order], prepend=-1))]
    winners = np.full(size, -1)
    winners[group[firsts]] = value[firsts]
    return winners


def support_effects(run: Run) -> Array:
    """Return how much better its class did while each sample was a support."""
    episodes, uses, size = run.episodes, uses_of(run), len(run.sample_ids)
    if "supports" not in run.roles:
        return np.full(size, np.nan)
    own_mean = 1 - ratio(uses.errors, uses.queries)

    def expected_correct(chunk: Episodes) -> Array:
        offers = np.arange(chunk.offers.starts[-1]).repeat(chunk.offer_queries)
        means = own_mean[chunk.tables["queries"].columns["query"]]
        return np.bincount(offers, means, chunk.offers.starts[-1])

    surplus = episodes.offer_correct - episodes.by_chunk(expected_correct)
    samples, offers = episodes.tables["supports"]["support"], episodes.support_offers
    mean = ratio(
        np.bincount(samples, surplus[offers], size),
        np.bincount(samples, episodes.offer_queries[offers], size),
    )
    # The queries' own means include the episodes with this support, which hides a part.
    offered = np.bincount(episodes.offers["classes"])[run.sample_classes]
    effects: Array = mean * ratio(offered, np.maximum(offered - uses.supports, 0))
    return effects


def _histogram(values: Array, size: int) -> Array:
    counts = np.zeros(size, np.int64)
    np.add.at(counts, values, 1)  # bincount would first copy them to int64
    return counts
