"""The results that are DataFrames."""

from itertools import pairwise

import numpy as np
import pandas as pd

from episodic_cm.core import Array
from episodic_cm.core.classes import Classes
from episodic_cm.core.limits import check_dense
from episodic_cm.core.ragged import tally
from episodic_cm.core.repeats import repeats_among, without_repeats
from episodic_cm.core.run import Run, count_matrix
from episodic_cm.inputs.arrays import as_int
from episodic_cm.stats.accuracy import error_level
from episodic_cm.stats.confusions import pair_figures, strongest_cells
from episodic_cm.stats.intervals import rate_interval, sums_by_class
from episodic_cm.stats.pair_sums import exposure
from episodic_cm.stats.populations import choose_over, recall_intervals
from episodic_cm.stats.rates import class_rates, group_recalls, groups_of, ratio


def class_table(
    classes: Classes, columns: dict[str, Array], over: str | None
) -> pd.DataFrame:
    """Return a table indexed by class id, with the names and then `columns`."""
    index = pd.Index(classes.ids, name="id")
    table = pd.DataFrame({"name": list(classes.names), **columns}, index=index)
    if over:
        table.attrs["over"] = over
    return table


def per_class(
    run: Run, confidence: float = 0.95, over: str | None = None
) -> pd.DataFrame:
    """Return the rates of each class, with intervals where there are episodes."""
    error_level(confidence)
    run = without_repeats(run)
    columns = {"queries": run.true_totals, **class_rates(run)}
    if not run.has_episodes and over is None:
        return class_table(run.classes, columns, None)
    over = choose_over(over, run)
    episodes, low, high = recall_intervals(run, over, confidence)
    columns |= {"episodes": episodes, "recall_low": low, "recall_high": high}
    return class_table(run.classes, columns, over)


def top_confusions(
    run: Run,
    k: int,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Return the strongest confusions, with their names."""
    k, alpha = as_int(k, "k", minimum=0), error_level(confidence)
    run = without_repeats(run)
    classes, totals = run.classes, run.true_totals
    true, pred, count = strongest_cells(run, k, alpha)
    columns = pair_figures(run, k, alpha) if run.has_episodes else {}
    return pd.DataFrame(
        {
            "true": [classes.ids[i] for i in true],
            "pred": [classes.ids[i] for i in pred],
            "true_name": [classes.names[i] for i in true],
            "pred_name": [classes.names[i] for i in pred],
            "count": count,
            "row_rate": count / totals[true],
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
            "repeat": repeats_among(episodes)[rows],
        }
    )
    if "supports" in run.roles:
        table.insert(2, "support", episodes.tables["supports"].sizes[rows])
    return table


def per_group(run: Run, confidence: float = 0.95) -> pd.DataFrame:
    """Return the figures of each group."""
    columns = group_figures(without_repeats(run), error_level(confidence))
    return pd.DataFrame(columns, pd.Index(groups_of(run)[1], name="group"))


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


def group_figures(run: Run, alpha: float) -> dict[str, Array]:
    """Return the columns of `per_group`."""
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
    if run.has_episodes:
        episodes, offers = run.episodes, run.episodes.offers
        keys, _, asked, hits = tally(
            offers.rows * size + group[offers.columns["classes"]],
            len(episodes) * size,
            episodes.offer_queries,
            episodes.offer_correct,
        )
        sums = sums_by_class(keys % max(size, 1), asked, hits, size)
        columns["recall_low"], columns["recall_high"] = rate_interval(sums, alpha)
    return columns
