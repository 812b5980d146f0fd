"""What happened to each sample, as a query and as a support."""

import gc
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from episodic_cm.core import Array, OfferIndices, Positions
from episodic_cm.core.columns import LOG_P_TRUE, P_PRED, QUERY_IDS
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import Ragged, ranges, starts_of, tally
from episodic_cm.core.run import Run, cached_on_run
from episodic_cm.inputs.arrays import as_id
from episodic_cm.stats.rates import ratio

# A sample's error rate leans toward the run's by this many queries.
_PRIOR_QUERIES = 2


class Mistakes(NamedTuple):
    """Every wrong query, in the order of the episodes. Each field is (mistakes,)."""

    episode: Array
    query: Array  # its place among the run's queries
    sample: Array
    true_offer: OfferIndices
    pred_offer: OfferIndices  # meaningless for no answer
    pred: Positions  # or -1 for no answer


class Uses(NamedTuple):
    """How often each sample was a query, a wrong one, and a support, as (samples,)."""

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


@cached_on_run
def mistakes_of(run: Run) -> Mistakes:
    """Return the wrong queries of a run."""
    parts, episodes_done, queries_done, offers_done = [], 0, 0, 0
    for chunk in run.episodes.chunks():
        cells = chunk.cells
        wrong = np.flatnonzero(cells.columns["true"] != cells.columns["pred"])
        count = cells["count"]
        queries = ranges(starts_of(count)[wrong], count[wrong])
        cell = wrong.repeat(count[wrong])
        parts.append(
            (
                cells.rows[cell] + episodes_done,
                queries + queries_done,
                chunk.samples("queries")[queries].astype(np.int64),
                chunk.offers_of("true")[cell] + offers_done,
                chunk.offers_of("pred")[cell] + offers_done,
                chunk.classes_of("pred")[cell],
            )
        )
        episodes_done += len(chunk)
        queries_done += count.sum()
        offers_done += chunk.offers.starts[-1]
    return Mistakes(*map(np.concatenate, zip(*parts, strict=True)))


@cached_on_run
def uses_of(run: Run) -> Uses:
    """Count the uses of each sample."""
    size = len(run.sample_ids)
    queries, *supports = (_histogram(c, size) for c in run.episodes.sample_columns)
    errors = np.bincount(mistakes_of(run).sample, minlength=size)
    return Uses(queries, errors, supports[0] if supports else np.zeros(size, np.int64))


def count_asked(*runs: Run) -> int:
    """Count the samples that were queries in any of some runs, numbered alike."""
    return int(np.count_nonzero(sum(uses_of(run).queries for run in runs)))


def units_per_class(run: Run, over: str) -> Array:
    """Count the samples or the subjects of each class, as (N,); 0 over episodes."""
    size = len(run.classes)
    if over == "episodes":
        return np.zeros(size, np.int64)
    if "queries" not in run.roles:
        return run.true_totals
    samples = len(run.sample_ids)
    unit = np.arange(samples)  # of each sample
    if over == "subjects":
        _, unit = run.subjects
    # One number for each pair of a class and a unit, so that each counts once.
    keys = run.sample_classes.astype(np.int64) * samples + unit
    distinct, _ = tally(keys, size * samples)
    return np.bincount(distinct // samples, minlength=size)


@cached_on_run
def mean_p_true(run: Run) -> Array:
    """Return the mean probability that each sample's own class got, or NaN."""
    queries = run.episodes.tables["queries"]
    chances, size = np.exp(queries[LOG_P_TRUE]), len(run.sample_ids)
    return ratio(np.bincount(queries[QUERY_IDS], chances, size), uses_of(run).queries)


def most_suspect_first(run: Run) -> Array:
    """Order the samples by `mean_p_true`, or without scores by their error rate.

    That rate is pulled toward the run's. The code calls the first samples suspects, but
    counts alone do not tell a wrong label from a hard sample.
    """
    if run.scores:
        return np.argsort(mean_p_true(run), kind="stable")
    uses = uses_of(run)
    overall = uses.errors.sum() / uses.queries.sum()
    score = (uses.errors + _PRIOR_QUERIES * overall) / (uses.queries + _PRIOR_QUERIES)
    return np.argsort(-score, kind="stable")


def suspects_heading(run: Run, class_name: str | None = None) -> str:
    """Say what a list in that order holds, of all classes or of one."""
    whose = "" if class_name is None else f" of {class_name}"
    if run.scores:
        return f"Most suspect samples{whose}"
    return f"Samples{whose} that were wrong most often"


def suspects_meaning(run: Run) -> str:
    """Explain such a list to its reader."""
    order = "Those with equal counts come in the order of their ids."
    if run.scores:
        order = "The model gave their own class the lowest mean probability, p_true."
    return f"These samples may be mislabelled, or just hard. {order}"


def mode_of_groups(groups: Array, values: Array, size: int) -> Array:
    """Return the most common class in each group, the lowest on a tie; -1 if none."""
    groups, values = groups[values >= 0], values[values >= 0]
    span = int(values.max(initial=0)) + 1
    pairs, counts = np.unique(groups * span + values, return_counts=True)
    group, value = np.divmod(pairs, span)
    order = np.lexsort((-counts, group))
    firsts = order[np.flatnonzero(np.diff(group[order], prepend=-1))]
    winners = np.full(size, -1)
    winners[group[firsts]] = value[firsts]
    return winners


def support_effects(run: Run) -> Array:
    """Return how much better its class did while each sample was a support.

    The measure is ours: the right answers of those episodes, less what the same queries
    get on average. It has shape (samples,).
    """
    episodes, uses, size = run.episodes, uses_of(run), len(run.sample_ids)
    if "supports" not in run.roles:
        return np.full(size, np.nan)
    own_mean = 1 - ratio(uses.errors, uses.queries)

    def expected_correct(chunk: Episodes) -> Array:
        offers = np.arange(chunk.offers.starts[-1]).repeat(chunk.offer_queries)
        means = own_mean[chunk.samples("queries")]
        return np.bincount(offers, means, chunk.offers.starts[-1])

    surplus = episodes.narrow_offer_correct - episodes.by_chunk(expected_correct)
    samples, offers = episodes.samples("supports"), episodes.support_offers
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


def per_sample(run: Run) -> pd.DataFrame:
    """Return every sample, those that were wrong most often first."""
    require_query_ids(run)
    order = most_suspect_first(run)
    table = _sample_table(run, order)
    table["support_effect"] = support_effects(run)[order]
    return table


def per_subject(run: Run) -> pd.DataFrame:
    """Return every subject, the weakest first."""
    if not run.subject_of:
        raise ValueError("this needs the subject of each sample; assign subjects first")
    require_query_ids(run)
    (ids, subject), uses = run.subjects, uses_of(run)
    queries, errors = (
        np.bincount(subject, each, len(ids)).astype(np.int64)
        for each in (uses.queries, uses.errors)
    )
    columns = {"queries": queries, "errors": errors}
    table = pd.DataFrame(columns, pd.Index(ids, name="subject"))
    table["accuracy"] = ratio(queries - errors, queries)
    table["macro_f1"] = _macro_f1_of_subjects(run)
    return table.sort_values("accuracy", kind="stable")


def _macro_f1_of_subjects(run: Run) -> Array:
    """Return each subject's mean F1, over the classes of which it had queries."""
    (ids, subject), uses, wrong = run.subjects, uses_of(run), mistakes_of(run)
    size, is_asked, is_answer = len(run.classes), uses.queries > 0, wrong.pred >= 0
    true = (subject * size + run.sample_classes)[is_asked]
    named = (subject[wrong.sample] * size + wrong.pred)[is_answer]
    right, errors = (uses.queries - uses.errors)[is_asked], uses.errors[is_asked]
    # An error counts against its true class, and against the class that it named.
    named = named[np.isin(named, true)]
    keys, _, right, errors = tally(
        np.concatenate([true, named]),
        len(ids) * size,
        np.concatenate([right, np.zeros(len(named))]),
        np.concatenate([errors, np.ones(len(named))]),
    )
    f1, owner = 2 * right / (2 * right + errors), keys // size
    return ratio(np.bincount(owner, f1, len(ids)), np.bincount(owner, None, len(ids)))


def episodes_with_a_subject_twice(run: Run) -> int:
    """Count the episodes that had one subject among both supports and queries."""
    (ids, subject), count = run.subjects, 0
    for chunk in run.episodes.chunks():
        asked, shown = (
            counts_by_episode(chunk.tables[role], subject[samples], len(ids))
            for role, samples in zip(run.roles, chunk.sample_columns, strict=True)
        )
        count += int(np.count_nonzero(np.diff(asked.multiply(shown).tocsr().indptr)))
    return count


def suspects(run: Run, k: int) -> pd.DataFrame:
    """Return the k samples that were wrong most often, and each one's usual error."""
    require_query_ids(run)
    uses = uses_of(run)
    order = most_suspect_first(run)
    chosen = order[uses.errors[order] > 0][:k]
    table, found = _sample_table(run, chosen), mistakes_of(run)
    # Here no answer may be the commonest error, and is then None.
    own = np.isin(found.sample, chosen)
    sample, pred, size = found.sample[own], found.pred[own], len(run.sample_ids)
    usual = mode_of_groups(sample, pred + 1, size) - 1
    table.loc[usual[chosen] < 0, "taken_for"] = None
    table["times"] = np.bincount(sample[pred == usual[sample]], minlength=size)[chosen]
    return table


def mistakes(run: Run, true: object, pred: object) -> pd.DataFrame:
    """Return the wrong queries of a cell, a class, or the whole run."""
    found = chosen_mistakes(run, true, pred)
    class_ids, class_of = np.array(run.classes.ids), run.episodes.offers["classes"]
    table = pd.DataFrame(
        {
            "episode": found.episode,
            "sample": run.sample_ids[found.sample],
            "true": class_ids[class_of[found.true_offer]],
            "pred": answer_ids(run)[found.pred],
            "true_support": _support_lists(run, found.true_offer),
            "pred_support": _support_lists(run, answer_offers(found)),
        }
    )
    if run.scores:
        kept = run.episodes.tables["queries"].columns
        table["p_pred"] = kept[P_PRED][found.query].astype(float)
        table["p_true"] = np.exp(kept[LOG_P_TRUE][found.query], dtype=float)
    return table


def answer_ids(run: Run) -> Array:
    """Return the id of each class and, as the last, any value for no answer."""
    if run.no_answer is None:
        return np.array(run.classes.ids)
    is_alike = all(type(i) is type(run.no_answer) for i in run.classes.ids[:1])
    return np.array([*run.classes.ids, run.no_answer], None if is_alike else object)


def chosen_mistakes(run: Run, true: object, pred: object) -> Mistakes:
    """Return the mistakes of two classes, by id or name; None stands for any."""
    require_query_ids(run)
    found, class_of = mistakes_of(run), run.episodes.offers.columns["classes"]
    keep = np.ones(len(found.sample), bool)
    if true is not None:
        [position] = run.classes.find([as_id(true, "true")], "true")
        keep &= class_of[found.true_offer] == position
    if pred is not None:
        keep &= found.pred == answer_position(run, pred)
    return Mistakes(*(column[keep] for column in found))


def answer_position(run: Run, pred: object) -> int:
    """Return the position of a predicted class, or -1 for the run's no answer."""
    answer = as_id(pred, "pred")
    if answer == run.no_answer:
        return -1
    return int(run.classes.find([answer], "pred")[0])


def answer_offers(found: Mistakes) -> OfferIndices:
    """Return the offer that each mistake named, or -1 for no answer."""
    return np.where(found.pred < 0, -1, found.pred_offer)


def supports_of(run: Run, offers: OfferIndices) -> Ragged:
    """Return the supports of some offers, as a row for each. Offer -1 has none."""
    if "supports" not in run.roles:
        return Ragged.from_sizes(np.zeros_like(offers), support=offers[:0])
    episodes = run.episodes
    by_offer = episodes.support_offers.argsort(kind="stable")
    support = episodes.samples("supports")[by_offer]
    sizes = np.append(episodes.offer_supports, 0)
    return Ragged.from_sizes(sizes, support=support).take(offers % len(sizes))


def _support_lists(run: Run, offers: OfferIndices) -> pd.Series:
    supports = supports_of(run, offers)
    ids = run.sample_ids[supports["support"]].tolist()
    # These lists hold no cycle, but searching them for one would triple the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        lists = [ids[start:stop] for start, stop in pairwise(supports.starts.tolist())]
        return pd.Series(lists, dtype=object)
    finally:
        if was_collecting:
            gc.enable()


def _sample_table(run: Run, chosen: Array) -> pd.DataFrame:
    classes, uses, found = run.classes, uses_of(run), mistakes_of(run)
    is_chosen = np.zeros(len(run.sample_ids), bool)
    is_chosen[chosen] = True
    own = is_chosen[found.sample]
    taken_for = mode_of_groups(found.sample[own], found.pred[own], len(is_chosen))[
        chosen
    ]
    index = pd.Index(run.sample_ids[chosen], name="id")
    class_of = run.sample_classes[chosen]
    table = pd.DataFrame(
        {
            "class_id": np.array(classes.ids)[class_of],
            "name": np.array(classes.names, object)[class_of],
            "queries": uses.queries[chosen],
            "errors": uses.errors[chosen],
            "error_rate": ratio(uses.errors, uses.queries)[chosen],
            # As objects, or pandas would turn ids beside a None into floats.
            "taken_for": pd.Series(
                np.array([*classes.ids, None], object)[taken_for], index, object
            ),
            "supports": uses.supports[chosen],
        },
        index,
    )
    if run.scores:
        table.insert(5, "p_true", mean_p_true(run)[chosen])
    return table


def counts_by_episode(table: Ragged, values: Array, size: int) -> csr_array:
    """Count a value of each item, in range(size), as (episodes, size)."""
    return table.sparse(np.ones(len(values), np.int32), values, size)
