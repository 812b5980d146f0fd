"""The results that are tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from episodic_cm.core.arrays import Array, as_int
from episodic_cm.core.classes import Classes
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import check_dense
from episodic_cm.core.snapshot import Run, Snapshot, sum_cells
from episodic_cm.stats.accuracy import error_level
from episodic_cm.stats.intervals import rate_interval, recall_sums
from episodic_cm.stats.pairs import PairEvidence, exposure, strongest_cells
from episodic_cm.stats.rates import class_rates, ratio

NO_GROUP = "(no group)"


def class_table(classes: Classes, columns: dict[str, Array]) -> pd.DataFrame:
    """Return a table indexed by class id, with the names and then `columns`."""
    index = pd.Index(classes.ids, name="id")
    return pd.DataFrame({"name": list(classes.names), **columns}, index=index)


def per_class(snapshot: Snapshot, confidence: float = 0.95) -> pd.DataFrame:
    """Return the rates of each class, with intervals where there are episodes."""
    alpha = error_level(confidence)
    columns = {"queries": snapshot.true_totals, **class_rates(snapshot)}
    if snapshot.episodes is not None:
        sums = recall_sums(snapshot.episodes, len(snapshot.classes))
        columns["episodes"] = sums.episodes.astype(np.int64)
        columns["recall_low"], columns["recall_high"] = rate_interval(sums, alpha)
    return class_table(snapshot.classes, columns)


def top_confusions(
    snapshot: Snapshot,
    k: int,
    confidence: float = 0.95,
    evidence: PairEvidence | None = None,
) -> pd.DataFrame:
    """Return the strongest confusions, with their names."""
    k, alpha = as_int(k, "k", minimum=0), error_level(confidence)
    classes, totals = snapshot.classes, snapshot.true_totals
    columns = strongest_cells(snapshot, k, alpha, evidence)
    true, pred, count = (columns.pop(name) for name in ("true", "pred", "count"))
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


def episode_table(classes: Classes, episodes: Episodes, rows: Array) -> pd.DataFrame:
    """Return the given episodes, indexed by their position in the run."""
    offered = np.array(classes.ids, object)[episodes.classes]
    starts = episodes.offer_starts
    return pd.DataFrame(
        {
            # As objects, or pandas would turn ids beside a None into floats.
            "episode_id": pd.Series(episodes.ids[rows], index=rows, dtype=object),
            "way": episodes.ways[rows],
            "queries": episodes.queries[rows],
            "correct": episodes.correct[rows],
            "accuracy": episodes.accuracy[rows],
            "classes": [offered[starts[i] : starts[i + 1]].tolist() for i in rows],
        }
    )


def number_groups(groups: Sequence[str | None]) -> tuple[Array, list[str]]:
    """Return each class's group number, and the groups in order of appearance."""
    number_of = {group: n for n, group in enumerate(dict.fromkeys(groups))}
    names = [NO_GROUP if group is None else group for group in number_of]
    return np.array([number_of[group] for group in groups], int), names


def group_rates(run: Run) -> pd.DataFrame:
    """Return the errors between groups over their exposure off the diagonal."""
    snapshot = Snapshot.of(run)
    if snapshot.classes.groups is None:
        raise ValueError("group_rates needs groups; assign class_groups first")
    group, names = number_groups(snapshot.classes.groups)
    check_dense(len(names))
    cells = snapshot.counts.tocoo()
    wrong = cells.data * (cells.row != cells.col)
    errors = sum_cells(group[cells.row], group[cells.col], wrong, len(names))
    own_class = sum_cells(group, group, snapshot.true_totals, len(names))
    return pd.DataFrame(
        ratio(errors.toarray(), exposure(run.episodes, group) - own_class.toarray()),
        index=pd.Index(names, name="true"),
        columns=pd.Index(names, name="pred"),
    )
