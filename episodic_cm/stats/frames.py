"""The results that are DataFrames."""

from itertools import pairwise

import numpy as np
import pandas as pd

from episodic_cm.core import Array, Positions
from episodic_cm.core.classes import Classes
from episodic_cm.core.columns import PRED, QUERY_IDS, TRUE, value_column
from episodic_cm.core.limits import check_dense
from episodic_cm.core.queries import queries_of
from episodic_cm.core.repeats import copies_among
from episodic_cm.core.run import Kind, Run, cached_on_run, count_matrix
from episodic_cm.inputs.arrays import as_int
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.design import (
    Design,
    choose_over,
    count_units,
    design_of_run,
)
from episodic_cm.stats.inference.draws import count_answers
from episodic_cm.stats.inference.intervals import error_level
from episodic_cm.stats.inference.rate_intervals import Rates, rates_of, recalls_of
from episodic_cm.stats.metrics.means import measured, value_metrics
from episodic_cm.stats.metrics.scores import shown_columns
from episodic_cm.stats.pairs.confusions import (
    lowest_rates,
    prior_of,
    selection_adjusted,
    strongest_cells,
    strongest_pairs,
)
from episodic_cm.stats.pairs.exposure import exposure
from episodic_cm.stats.pairs.meetings import PairSums
from episodic_cm.stats.pairs.ranking import with_intervals_first
from episodic_cm.stats.rates import (
    class_rates,
    group_recalls,
    groups_of,
    ratio,
    specificities,
)
from episodic_cm.stats.samples.mistakes import answer_ids


def class_table(classes: Classes, columns: dict[str, Array]) -> pd.DataFrame:
    """Return a table indexed by class id, with the names and then `columns`."""
    index = pd.Index(classes.ids, name="id")
    return pd.DataFrame({"name": list(classes.names), **columns}, index=index)


def with_scope(
    table: pd.DataFrame, design: Design, with_these_supports: Array
) -> pd.DataFrame:
    """Note in a table what its intervals are over, as `scope_text` takes it."""
    table.attrs |= {
        "over": design.over,
        "units": count_units(design),
        "with_these_supports": bool(with_these_supports.any()),
    }
    return table


def _design(run: Run, over: str | None) -> Design:
    """Return the design of one run; by default over the most that is known."""
    return design_of_run(run, choose_over(over, run))


def per_class(
    run: Run,
    confidence: float = 0.95,
    over: str | None = None,
    rows: tuple[int, ...] | None = None,
) -> pd.DataFrame:
    """Return the rates of each class, with intervals where there are episodes.

    With `rows`, only the classes at those positions get a row and cost an interval.
    """
    alpha = error_level(confidence)
    columns = {"queries": run.true_totals, **class_rates(run)}
    columns["specificity"] = specificities(run)
    if run.no_answer is not None:
        columns["no_answer"] = run.no_answers
    table = class_table(run.classes, columns)
    if run.kind is not Kind.MATRIX or over is not None:
        design = _design(run, over)
        episodes, rates = _recalls(run, design.over, rows)
        table["episodes"] = episodes
        table["recall_low"], table["recall_high"] = rates.bounds(alpha)
        with_scope(table, design, rates.with_these_supports)
    return table if rows is None else table.iloc[list(rows)]


@cached_on_run
def _recalls(run: Run, over: str, rows: tuple[int, ...] | None) -> tuple[Array, Rates]:
    """Return the episodes with queries of each class, and its recall."""
    if rows is None:
        return answers.recalls(run).offers.sizes, recalls_of(run, over)
    size = len(run.classes)
    listed = np.where(np.isin(np.arange(size), rows), np.arange(size), -1)
    recalls = answers.recalls(run, listed, size)
    return recalls.offers.sizes, rates_of(_design(run, over), [recalls])


def top_confusions(
    run: Run, k: int, confidence: float = 0.95, over: str | None = None
) -> pd.DataFrame:
    """Return the strongest confusions, with their names."""
    table = ranked_confusions(run, k, confidence, over)
    return table.drop(columns="sorted_by", errors="ignore")


def ranked_confusions(
    run: Run, k: int, confidence: float = 0.95, over: str | None = None
) -> pd.DataFrame:
    """Return the same and, with episodes, the lower bounds that they are sorted by."""
    k, alpha = as_int(k, "k", minimum=0), error_level(confidence)
    if run.kind is Kind.MATRIX and over is None:
        true, pred = strongest_cells(run, k)
        count = np.ravel(run.counts[true, pred]) if len(true) else np.zeros(0, np.int64)
        row_rate = count / run.true_totals[true]
        return pair_table(run.classes, true, pred, count=count, row_rate=row_rate)
    design, strict = _design(run, over), selection_adjusted(run, alpha)
    table = _confusion_table(run, design, strongest_pairs(run, k, strict), alpha)
    if table["low"].isna().any():
        pairs = with_intervals_first(run, design, k, strict)
        table = _confusion_table(run, design, pairs, alpha)
    return table


def _confusion_table(
    run: Run, design: Design, chosen: PairSums, alpha: float
) -> pd.DataFrame:
    true, pred, sums = chosen
    pairs, strict = answers.pair_rates(run, true, pred), selection_adjusted(run, alpha)
    count = pairs.offers.sum(pairs.offers["hits"])
    exposure, rates = count_answers(run, pairs), rates_of(design, [pairs])
    # Picking the largest rates biases them upward, so only `low` allows for it.
    low, high = rates.bounds(strict)[0], rates.bounds(alpha)[1]
    mean = prior_of(run).mean(sums) if len(low) else low
    table = pair_table(run.classes, true, pred).assign(
        count=count,
        row_rate=count / run.true_totals[true],
        exposure=exposure,
        meetings=pairs.offers.sizes,
        pair_rate=count / exposure,
        estimate=np.fmin(np.fmax(mean, low), high),
        low=low,
        high=high,
        sorted_by=lowest_rates(run, sums, strict),
    )
    return with_scope(table, design, rates.with_these_supports)


def pair_table(
    classes: Classes, true: Positions, pred: Positions, **columns: Array
) -> pd.DataFrame:
    """Return the ids and the names of some pairs of classes, and then `columns`."""
    return pd.DataFrame(
        {
            "true": [classes.ids[i] for i in true],
            "pred": [classes.ids[i] for i in pred],
            "true_name": [classes.names[i] for i in true],
            "pred_name": [classes.names[i] for i in pred],
            **columns,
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
            "repeat": copies_among(episodes)[rows],
        }
    )
    if "supports" in run.roles:
        table.insert(2, "support", episodes.tables["supports"].sizes[rows])
    return table


def values_of_episodes(run: Run) -> pd.DataFrame:
    """Return each episode's own values, or the means of its queries'."""
    found = {name: measured(run, metric) for name, metric in value_metrics(run).items()}
    return pd.DataFrame({name: each.of_episodes for name, each in found.items()})


def query_table(run: Run) -> pd.DataFrame:
    """Return a row for each query."""
    episodes = run.episodes
    if "queries" not in episodes.tables:
        raise ValueError(
            "this run keeps nothing of its queries but their counts; pass query_ids=, "
            "values= for each query, or declare scores="
        )
    held = queries_of(episodes)
    columns = {"episode": episodes.tables["queries"].rows}
    if QUERY_IDS in held:
        columns["sample"] = run.sample_ids[held[QUERY_IDS]]
    columns["true"] = np.array(run.classes.ids)[held[TRUE]]
    columns["pred"] = answer_ids(run)[held[PRED]]
    if run.scores:
        columns |= shown_columns(run)
    for name in run.values:
        if (numbers := held.get(value_column(name))) is not None:
            columns[name] = numbers.astype(float if numbers.dtype.kind == "f" else bool)
    return pd.DataFrame(columns, copy=False)


def per_group(
    run: Run, confidence: float = 0.95, over: str | None = None
) -> pd.DataFrame:
    """Return the statistics of each group."""
    alpha = error_level(confidence)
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
    if run.kind is Kind.MATRIX and over is None:
        return table
    design = _design(run, over)
    rates = rates_of(design, [answers.recalls(run, group, size)])
    table["recall_low"], table["recall_high"] = rates.bounds(alpha)
    return with_scope(table, design, rates.with_these_supports)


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
