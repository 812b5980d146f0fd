"""The results that are DataFrames."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from episodic_cm.core import Array
from episodic_cm.core.classes import Classes
from episodic_cm.core.limits import check_dense
from episodic_cm.core.ragged import tally
from episodic_cm.core.repeats import repeats_among, without_repeats
from episodic_cm.core.run import Run, count_matrix, kept_on_run
from episodic_cm.inputs.arrays import as_int
from episodic_cm.stats import scopes
from episodic_cm.stats.accuracy import error_level
from episodic_cm.stats.confusions import (
    adjusted,
    prior_of,
    strongest_cells,
    strongest_pairs,
)
from episodic_cm.stats.intervals import recall_sums, sums_by_class
from episodic_cm.stats.jackknife import Figures
from episodic_cm.stats.pair_sums import exposure
from episodic_cm.stats.rates import class_rates, group_recalls, groups_of, ratio


def class_table(classes: Classes, columns: dict[str, Array]) -> pd.DataFrame:
    """Return a table indexed by class id, with the names and then `columns`."""
    index = pd.Index(classes.ids, name="id")
    return pd.DataFrame({"name": list(classes.names), **columns}, index=index)


def with_scope(table: pd.DataFrame, over: str, *runs: Run) -> pd.DataFrame:
    """Note in a table what its intervals are over, and how many of those there were."""
    table.attrs |= {"over": over, "units": scopes.count_units(over, *runs)}
    return table


def per_class(
    run: Run,
    confidence: float = 0.95,
    over: str | None = None,
    rows: tuple[int, ...] | None = None,
) -> pd.DataFrame:
    """Return the rates of each class, with intervals where there are episodes.

    With `rows`, only the classes at those positions get a row and cost an interval.
    """
    alpha, run = error_level(confidence), without_repeats(run)
    columns = {"queries": run.true_totals, **class_rates(run)}
    if run.no_answer is not None:
        columns["no_answer"] = run.no_answers
    if run.has_episodes or over is not None:
        over = scopes.choose_over(over, run)
        episodes, low, high = _recall_intervals(run, over, alpha, rows)
        columns |= {"episodes": episodes, "recall_low": low, "recall_high": high}
    table = class_table(run.classes, columns)
    table = table if rows is None else table.iloc[list(rows)]
    return table if over is None else with_scope(table, over, run)


@kept_on_run
def _recall_intervals(
    run: Run, over: str, alpha: float, rows: tuple[int, ...] | None
) -> tuple[Array, Array, Array]:
    def listing() -> Figures:
        figures = scopes.recall_figures(run)
        return figures if rows is None else figures.where(np.isin(figures.figure, rows))

    sums = recall_sums(run.episodes, len(run.classes))
    interval = scopes.interval_over(run, over, listing, sums)
    return sums.episodes.astype(np.int64), *interval(alpha)


def top_confusions(
    run: Run, k: int, confidence: float = 0.95, over: str | None = None
) -> pd.DataFrame:
    """Return the strongest confusions, with their names."""
    k, alpha = as_int(k, "k", minimum=0), error_level(confidence)
    run = without_repeats(run)
    true, pred, count = strongest_cells(run, k, alpha)
    table = pair_table(run.classes, true, pred)
    table["count"], table["row_rate"] = count, count / run.true_totals[true]
    if not run.has_episodes and over is None:
        return table
    over, strict = scopes.choose_over(over, run), adjusted(run, alpha)
    sums = strongest_pairs(run, k, strict).sums
    figures = partial(scopes.pair_figures, run, true, pred)
    interval = scopes.interval_over(run, over, figures, sums)
    # Picking the largest rates biases them upward, so only `low` allows for it.
    low, high = interval(strict)[0], interval(alpha)[1]
    mean = prior_of(run).mean(sums) if len(low) else low
    table = table.assign(
        exposure=sums.n.astype(np.int64),
        meetings=sums.episodes.astype(np.int64),
        pair_rate=sums.rate,
        estimate=np.fmin(np.fmax(mean, low), high),
        low=low,
        high=high,
    )
    return with_scope(table, over, run)


def pair_table(classes: Classes, true: Array, pred: Array) -> pd.DataFrame:
    """Return the ids and the names of some pairs of classes."""
    return pd.DataFrame(
        {
            "true": [classes.ids[i] for i in true],
            "pred": [classes.ids[i] for i in pred],
            "true_name": [classes.names[i] for i in true],
            "pred_name": [classes.names[i] for i in pred],
        }
    )


def episode_table(run: Run, rows: Array | None = None) -> pd.DataFrame:
    """Return all episodes or some, indexed by their position in the run."""
    classes, episodes = run.classes, run.episodes
    rows = np.arange(len(episodes)) if rows is None else rows
    offers = episodes.offers.take(rows)
    offered = np.array(classes.ids, object)[offers["classes"]].tolist()
    table = pd.DataFrame(
        {
            # As objects, or pandas would turn ids beside a None into floats.
            "episode_id": pd.Series(episodes.ids[rows], index=rows, dtype=object),
            "way": episodes.ways[rows],
            "queries": episodes.queries[rows],
            "correct": episodes.correct[rows],
            "accuracy": episodes.accuracy[rows],
            "classes": [offered[a:b] for a, b in pairwise(offers.starts.tolist())],
            "repeat": repeats_among(episodes)[rows],
        }
    )
    if "supports" in run.roles:
        table.insert(2, "support", episodes.tables["supports"].sizes[rows])
    return table


def per_group(
    run: Run, confidence: float = 0.95, over: str | None = None
) -> pd.DataFrame:
    """Return the figures of each group."""
    run, alpha = without_repeats(run), error_level(confidence)
    (group, names), (queries, recall) = groups_of(run), group_recalls(run)
    size, strayed = len(names), np.zeros(len(names))
    for true, pred, count in run.cell_chunks():
        strayed += np.bincount(group[true], count * (group[true] != group[pred]), size)
    columns = {
        "classes": np.bincount(group, minlength=size),
        "queries": queries,
        "recall": recall,
        "to_other_groups": ratio(strayed, queries),
    }
    table = pd.DataFrame(columns, pd.Index(names, name="group"))
    if not run.has_episodes and over is None:
        return table
    over, episodes = scopes.choose_over(over, run), run.episodes
    keys, _, asked, hits = tally(
        episodes.offers.rows * size + group[episodes.offers.columns["classes"]],
        len(episodes) * size,
        episodes.offer_queries,
        episodes.offer_correct,
    )
    sums = sums_by_class(keys % max(size, 1), asked, hits, size)
    figures = partial(scopes.recall_figures, run, group)
    interval = scopes.interval_over(run, over, figures, sums)
    table["recall_low"], table["recall_high"] = interval(alpha)
    return with_scope(table, over, run)


def group_rates(run: Run) -> pd.DataFrame:
    """Return the errors between groups over their exposure off the diagonal."""
    group, names = groups_of(run)
    check_dense(len(names))
    cells = run.counts.tocoo()
    wrong = cells.data * (cells.row != cells.col)
    errors = count_matrix(group[cells.row], group[cells.col], wrong, len(names))
    own_class = count_matrix(group, group, run.true_totals, len(names))
    return pd.DataFrame(
        ratio(errors.toarray(), exposure(run.episodes, group) - own_class.toarray()),
        index=pd.Index(names, name="true"),
        columns=pd.Index(names, name="pair rate: taken for one given class of"),
    )
