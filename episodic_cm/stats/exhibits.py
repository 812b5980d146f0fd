"""Choose the samples that a gallery shows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from episodic_cm.core.ragged import Ragged, chunk_bounds
from episodic_cm.core.run import Run
from episodic_cm.core.types import Array
from episodic_cm.stats import samples
from episodic_cm.stats.sample_tables import chosen_mistakes, supports_of
from episodic_cm.stats.samples import Mistakes

_SUPPORTS = 2


class Exhibit(NamedTuple):
    """A mistaken sample. Samples and classes are positions in the run's lists."""

    sample: int
    errors: int  # among the chosen mistakes
    chances: int  # the queries in which it could have made one of those
    taken_for: int
    supports: list[tuple[int, int]]  # each support that drew it, and how often


def exhibits(run: Run, k: int, true: object, pred: object) -> list[Exhibit]:
    """Return the most suspect samples, or the most mistaken in a row, column or cell.

    Only those of a cell come with supports.
    """
    found = chosen_mistakes(run, true, pred)
    if pred is None:
        return _most_suspect(run, found, k)
    chosen = _most_mistaken(run, found, k)[:k]
    return [e._replace(supports=[]) for e in chosen] if true is None else chosen


def exhibits_of_cells(
    run: Run, true: Array, pred: Array, k: int
) -> dict[tuple[int, int], list[Exhibit]]:
    """Return the k most mistaken samples of each of some cells, in their order."""
    found, size = chosen_mistakes(run, None, None), len(run.classes)
    class_of = run.episodes.offers["classes"]
    cells = class_of[found.true_offer] * size + class_of[found.pred_offer]
    wanted = np.isin(cells, true.astype(np.int64) * size + pred)
    by_cell: dict[tuple[int, int], list[Exhibit]] = {
        cell: [] for cell in zip(true.tolist(), pred.tolist(), strict=True)
    }
    for each in _most_mistaken(run, Mistakes(*(c[wanted] for c in found)), k):
        by_cell[int(run.sample_classes[each.sample]), each.taken_for].append(each)
    return by_cell


def _most_suspect(run: Run, found: Mistakes, k: int) -> list[Exhibit]:
    uses, size = samples.uses_of(run), len(run.sample_ids)
    errors = np.bincount(found.sample, minlength=size)
    answers = run.episodes.offers["classes"][found.pred_offer]
    order = samples.most_suspect_first(uses)
    chosen = order[errors[order] > 0][:k]
    columns = errors, uses.queries, samples.commonest(found.sample, answers, size)
    rows = np.column_stack([chosen, *(column[chosen] for column in columns)]).tolist()
    return [Exhibit._make([*row, []]) for row in rows]


def _most_mistaken(run: Run, found: Mistakes, k: int) -> list[Exhibit]:
    """Return up to k samples for each cell: most errors first, then fewest chances."""
    answers = run.episodes.offers["classes"][found.pred_offer]
    wrong = pd.DataFrame({"sample": found.sample, "pred": answers})
    table = wrong.groupby(["sample", "pred"]).size().reset_index(name="errors")
    sample, pred = table["sample"].to_numpy(), table["pred"].to_numpy()
    table["true"] = run.sample_classes[sample]
    table["chances"] = _queries_beside(run, sample, pred)
    table = table.sort_values(["errors", "chances"], ascending=[False, True])
    table = table.groupby(["true", "pred"]).head(k)
    chosen = {
        (sample, pred): Exhibit(sample, errors, chances, pred, [])
        for sample, pred, errors, _, chances in table.to_numpy().tolist()
    }

    wrong = wrong.assign(offer=found.pred_offer).merge(table[["sample", "pred"]])
    supports = supports_of(run, wrong["offer"].to_numpy())
    drew = wrong.iloc[supports.rows].assign(support=supports["support"])
    times = drew.groupby(["sample", "pred", "support"], sort=False).size()
    times = times.sort_values(ascending=False, kind="stable")
    times = times.groupby(["sample", "pred"]).head(_SUPPORTS)
    for *key, support, count in times.reset_index().to_numpy().tolist():
        chosen[key[0], key[1]].supports.append((support, count))
    return list(chosen.values())


def _queries_beside(run: Run, sample: Array, rival: Array) -> Array:
    """Count the queries of each sample, in order, in which its rival was on offer."""
    episodes, num_samples = run.episodes, len(run.sample_ids)
    asked = _by_episode(episodes.tables["queries"], "query", num_samples).T.tocsr()
    offered = _by_episode(episodes.offers, "classes", len(run.classes))
    distinct, row = np.unique(sample, return_inverse=True)
    work = samples.uses_of(run).queries[distinct] * int(episodes.ways.max(initial=0))
    counts = np.zeros(len(sample), np.int64)
    for start, stop in chunk_bounds(work):
        own = slice(*row.searchsorted([start, stop]))
        beside = asked[distinct[start:stop]] @ offered
        counts[own] = beside[row[own] - start, rival[own]]
    return counts


def _by_episode(table: Ragged, column: str, size: int) -> "csr_array[np.int32]":
    ones = np.ones(table.starts[-1], np.int32)
    return csr_array((ones, table[column], table.starts), shape=(len(table), size))
