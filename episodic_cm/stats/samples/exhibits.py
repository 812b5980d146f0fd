"""Choose the mistaken samples that a gallery or a page shows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from episodic_cm.core import Array, Positions
from episodic_cm.core.ragged import chunk_bounds
from episodic_cm.core.run import Run
from episodic_cm.stats.samples.mistakes import (
    Mistakes,
    answer_offers,
    chosen_mistakes,
    counts_by_episode,
    mode_of_groups,
    most_suspect_first,
    supports_of,
    uses_of,
)

_NOT_ASKED = -1  # as `taken_for`, where no one answer is shown
_SUPPORTS = 2  # shown beside each sample


class Exhibit(NamedTuple):
    """A mistaken sample. Samples and classes are positions in the run's lists."""

    sample: int
    errors: int  # among the chosen mistakes
    chances: int  # the queries in which it could have made one of those
    taken_for: int
    supports: list[tuple[int, int]]  # each support that drew it, and how often


def exhibits(run: Run, k: int, true: object, pred: object) -> list[Exhibit]:
    """Return the samples that were wrong most often, or in a row, column or cell.

    Only those of a cell come with supports.
    """
    found = chosen_mistakes(run, true, pred)
    if pred is None:
        return _most_suspect(run, found, k)
    chosen = _most_mistaken(run, found, k)[:k]
    return [e._replace(supports=[]) for e in chosen] if true is None else chosen


def exhibits_of_cells(
    run: Run, true: Positions, pred: Positions, k: int
) -> dict[tuple[int, int], list[Exhibit]]:
    """Return the k most mistaken samples of each of some cells, in their order."""
    found, size = chosen_mistakes(run, None, None), len(run.classes)
    class_of = run.episodes.offers["classes"]
    cells = class_of[found.true_offer] * (size + 1) + found.pred
    wanted = np.isin(cells, true.astype(np.int64) * (size + 1) + pred)
    by_cell: dict[tuple[int, int], list[Exhibit]] = {
        cell: [] for cell in zip(true.tolist(), pred.tolist(), strict=True)
    }
    for each in _most_mistaken(run, Mistakes(*(c[wanted] for c in found)), k):
        by_cell[int(run.sample_classes[each.sample]), each.taken_for].append(each)
    return by_cell


def suspects_of_classes(run: Run, k: int) -> dict[int, list[Exhibit]]:
    """Return up to k samples of each class, with all their errors and queries.

    The samples, and so the classes, come in the order of `per_sample`.
    """
    uses = uses_of(run)
    order = most_suspect_first(run)
    order = order[uses.errors[order] > 0]
    rows = pd.DataFrame({"of": run.sample_classes[order], "sample": order})
    found: dict[int, list[Exhibit]] = {}
    for true, sample in rows.groupby("of").head(k).to_numpy().tolist():
        errors, queries = uses.errors.item(sample), uses.queries.item(sample)
        exhibit = Exhibit(sample, errors, queries, _NOT_ASKED, supports=[])
        found.setdefault(true, []).append(exhibit)
    return found


def _most_suspect(run: Run, found: Mistakes, k: int) -> list[Exhibit]:
    uses, size = uses_of(run), len(run.sample_ids)
    errors = np.bincount(found.sample, minlength=size)
    order = most_suspect_first(run)
    chosen = order[errors[order] > 0][:k]
    columns = errors, uses.queries, mode_of_groups(found.sample, found.pred, size)
    rows = np.column_stack([chosen, *(column[chosen] for column in columns)]).tolist()
    return [Exhibit._make([*row, []]) for row in rows]


def _most_mistaken(run: Run, found: Mistakes, k: int) -> list[Exhibit]:
    """Return up to k samples for each cell: most errors first, then fewest chances."""
    wrong = pd.DataFrame({"sample": found.sample, "pred": found.pred})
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

    wrong = wrong.assign(offer=answer_offers(found)).merge(table[["sample", "pred"]])
    supports = supports_of(run, wrong["offer"].to_numpy())
    drew = wrong.iloc[supports.rows].assign(support=supports["support"])
    times = drew.groupby(["sample", "pred", "support"], sort=False).size()
    times = times.sort_values(ascending=False, kind="stable")
    times = times.groupby(["sample", "pred"]).head(_SUPPORTS)
    for *key, support, count in times.reset_index().to_numpy().tolist():
        chosen[key[0], key[1]].supports.append((support, count))
    return list(chosen.values())


def _queries_beside(run: Run, sample: Array, rival: Positions) -> Array:
    """Count the queries of each sample, in order, in which its rival was on offer."""
    episodes, num_samples = run.episodes, len(run.sample_ids)
    queries, offers = episodes.tables["queries"], episodes.offers
    asked = counts_by_episode(
        queries, episodes.samples("queries"), num_samples
    ).T.tocsr()
    offered = counts_by_episode(offers, offers.columns["classes"], len(run.classes))
    distinct, row = np.unique(sample, return_inverse=True)
    work = uses_of(run).queries[distinct] * int(episodes.ways.max(initial=0))
    counts = np.zeros(len(sample), np.int64)
    for start, stop in chunk_bounds(work):
        own = slice(*row.searchsorted([start, stop]))
        beside = asked[distinct[start:stop]] @ offered
        counts[own] = beside[row[own] - start, rival[own]]
    return np.where(rival < 0, uses_of(run).queries[sample], counts)
