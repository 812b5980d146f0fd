"""Choose, order and normalise the cells that a heatmap shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.classes import NO_ANSWER
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import MAX_HEATMAP_CLASSES
from episodic_cm.core.ragged import Buffers, starts_of
from episodic_cm.core.run import Kind, Run
from episodic_cm.inputs.arrays import as_int, check_choice, is_default_index
from episodic_cm.inputs.class_lists import id_list
from episodic_cm.stats.pairs.confusions import FEW_MEETINGS, strongest_cells
from episodic_cm.stats.pairs.exposure import denominators, exposure_among
from episodic_cm.stats.rates import class_rates, number_groups, ratio

OTHER = "other"
TENTATIVE = f"met under {FEW_MEETINGS} times"
NO_DATA_COLOR = "#dcdcdc"
# Past this many classes, most cells are near zero. So only the largest errors have
# their numbers, the colour bar always stays, and errors get a scale of their own.
HANDFUL = 15
# Past this many classes, numbers do not fit and one scale shows only the diagonal.
FEW_CLASSES = 30
# Past this many, names do not fit either.
MANY_CLASSES = 150
_QUANTITIES = {
    "true": "share of the true class",
    "pred": "share of the predicted class",
    "all": "share of all queries",
    "pair": "rate when both were on offer",
    None: "count",
}


class Block(NamedTuple):
    """The rows of one group of classes, which stand together."""

    name: str
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class View:
    """The cells of a heatmap: n rows, and n columns or more, such as "other"."""

    run: Run
    by: str | None  # how the values are normalised; None for counts
    positions: Array  # of each row's class, in the run's list
    counts: Array
    values: Array  # float; NaN where there is no data
    exposure: Array | None  # (n, n)
    never_met: Array | None  # (n, n), if the run knows that classes took turns
    blocks: list[Block]  # empty unless the rows are in the order of their groups
    title: str
    extra_columns: tuple[str, ...] = ()  # the names of those after the classes
    is_difference: bool = False

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def quantity(self) -> str:
        """What the values are."""
        quantity = _QUANTITIES[self.by]
        return f"difference in {quantity}" if self.is_difference else quantity

    @property
    def meaning_of_zero(self) -> str:
        """What a cell of 0 says. In a matrix from elsewhere, it may never have met."""
        may_not_know = self.run.kind is Kind.MATRIX and self.never_met is None
        return "zero" if may_not_know else "no errors"

    @cached_property
    def errors(self) -> Array:
        """The values, with NaN on the diagonal."""
        errors = self.values.copy()
        np.fill_diagonal(errors, np.nan)
        return errors

    @cached_property
    def single_errors(self) -> Array:
        """The same with NaN for "other" too, a sum of many that would drown them."""
        errors = self.errors.copy()
        if OTHER in self.extra_columns:
            errors[:, len(self)] = np.nan
        return errors

    @cached_property
    def meetings(self) -> Array | None:
        """How often each pair met, if there are episodes."""
        if self.run.kind not in Kind.EPISODIC:
            return None
        return exposure_among(self.run, self.positions, meetings=True)

    @cached_property
    def tentative(self) -> Array:
        """Which cells are pair rates from too few meetings to trust."""
        if self.by != "pair" or self.meetings is None:
            return np.zeros(self.values.shape, bool)
        is_rare = (self.meetings > 0) & (self.meetings < FEW_MEETINGS)
        return np.pad(is_rare, ((0, 0), (0, len(self.extra_columns))))

    @property
    def error_scale(self) -> float:
        """The top of a scale for the errors; "other", a sum of many, may exceed it."""
        return _largest(self.errors[:, : len(self)])

    @property
    def extra_scale(self) -> float:
        """The top of a scale for the columns after the classes."""
        return _largest(self.values[:, len(self) :])

    @property
    def full_scale(self) -> float:
        """The top of a scale that holds the diagonal: 1, unless no cell can be near."""
        is_open = self.by in (None, "all") or self.is_difference
        return _largest(self.values) if is_open else 1.0

    def in_order(self, values: Any, name: str, axes: int) -> Array:
        """Return what was given for each class or cell, in the heatmap's order."""
        if not hasattr(values, "__array__"):  # such as a dict's values, or a string
            values = list(values)
        classes, array = self.run.classes, np.asarray(values, object)
        if array.shape != (len(classes),) * axes:
            raise ValueError(
                f"{name} has shape {array.shape}, for {len(classes)} classes; "
                "give it for all of them in matrix order, and it follows them"
            )
        known = list(map(str, classes.ids)), [*classes.names], [*classes.distinct_names]
        for labels in getattr(values, "axes", ()):
            if not is_default_index(labels) and list(map(str, labels)) not in known:
                raise ValueError(
                    f"the labels of {name} are not the classes in matrix order; "
                    "reindex it, or pass .to_numpy() to go by position"
                )
        return array[np.ix_(*[self.positions] * axes)]


def select(
    run: Run,
    normalize: str | bool | None,
    classes: object,
    top: int | None,
    order: str | None,
    limit: int = MAX_HEATMAP_CLASSES,
) -> View:
    """Apply the options that the static and the interactive heatmap share."""
    by = ("true" if normalize else None) if isinstance(normalize, bool) else normalize
    if not isinstance(by, str | None) or by not in _QUANTITIES:
        raise ValueError(
            f"normalize must be 'true', 'pred', 'all', 'pair' or None, not {by!r}"
        )
    order = usual_order(run, classes) if order is None else order
    return view_of(run, by, _chosen(run, classes, top, limit), order)


def usual_order(run: Run, classes: object = None) -> str:
    """Return the order by default: that of the user's list, or else by any groups."""
    return "group" if run.classes.groups and classes is None else "matrix"


def view_of(run: Run, by: str | None, chosen: Array, order: str) -> View:
    """Return the cells among the classes at some positions."""
    positions, blocks = _ordered(run, chosen, order)
    counts = _counts_among(run, positions)
    exposure = None
    if run.kind in Kind.EPISODIC:
        exposure = exposure_among(run, positions)
    if by is None:
        values = counts.astype(float)
    elif by == "pair" and exposure is not None:
        values = ratio(counts, exposure)
    else:
        values = ratio(counts, denominators(run, by, positions))
    values[run.true_totals[positions] == 0] = np.nan
    never_met = None if exposure is None else exposure == 0
    if run.kind is Kind.MATRIX and (encounters := run.encounters_with_gaps):
        never_met = ~encounters.met(positions, positions)
    if never_met is not None:
        values[never_met] = np.nan

    extra = _extra_columns(run, by, positions, counts)
    divisor = _divisor_of_extra(run, by, positions)
    return View(
        run=run,
        by=by,
        positions=positions,
        counts=np.column_stack([counts, *extra.values()]),
        values=np.column_stack([values, *(ratio(n, divisor) for n in extra.values())]),
        exposure=exposure,
        never_met=never_met,
        blocks=blocks,
        title=run.protocol,
        extra_columns=tuple(extra),
    )


def _extra_columns(
    run: Run, by: str | None, positions: Array, counts: Array
) -> dict[str, Array]:
    """Count, by the name of their column, the queries that went to no class shown."""
    extra, unanswered = {}, run.no_answers[positions]
    if by in ("true", "all", None) and len(positions) < len(run.classes):
        extra[OTHER] = run.true_totals[positions] - unanswered - counts.sum(axis=1)
    if run.no_answer is not None:
        extra[NO_ANSWER] = unanswered
    return extra


def _divisor_of_extra(run: Run, by: str | None, positions: Array) -> Array:
    """Return what each row's extra counts are a share of; 0 if it had no queries."""
    totals = run.true_totals[positions]
    divisors = {
        None: 1,
        "true": totals,
        "pair": totals,  # not answering is always on offer
        "pred": run.no_answers.sum(),
        "all": run.true_totals.sum(),
    }
    return np.where(totals > 0, divisors[by], 0)


def difference(
    a: Sequence[Run],
    b: Sequence[Run],
    title: str,
    normalize: str,
    classes: object,
    top: int | None,
    order: str | None,
) -> View:
    """Return the rates of some runs minus those of others, of the same classes."""
    check_choice(normalize, "normalize", "true", "pred", "all", "pair")
    first, second = _summed(a), _summed(b)
    order = usual_order(first, classes) if order is None else order
    if top is not None and classes is None:
        changed = _most_changed(first, second, as_int(top, "top", minimum=1))
        classes, top = [first.classes.ids[i] for i in changed], None
    view = select(first, normalize, classes, top, order)
    other = view_of(second, normalize, view.positions, "matrix")
    values = view.values - other.values
    return replace(view, values=values, title=title, is_difference=True)


def _summed(runs: Sequence[Run]) -> Run:
    """Return the counts of aligned runs as one, so a pair need meet in only one."""
    if len(runs) == 1:
        return runs[0]
    episodes = Episodes.empty()
    buffers: Buffers = {}
    for own in (run.episodes for run in runs):
        counts = Episodes(own.ids, {"offers": own.offers, "cells": own.cells})
        episodes = episodes.followed_by(counts, buffers)
    return replace(runs[0], source=episodes)


def confused_classes(run: Run, count: int) -> Array:
    """Return the classes of the strongest confusions, which may be fewer than asked."""
    true, pred = strongest_cells(run, count**2)  # sure to touch enough classes
    return _first_mentions(np.column_stack([true, pred]).ravel(), count)


def _most_changed(a: Run, b: Run, count: int) -> Array:
    """Return the classes of the errors whose share of their row changed most."""
    shares: list[Any] = [
        run.counts.multiply(1 / np.maximum(run.true_totals, 1)[:, None])
        for run in (a, b)
    ]
    cells = (shares[0] - shares[1]).tocoo()
    order = np.argsort(-np.abs(cells.data) * (cells.row != cells.col), kind="stable")
    ranked = np.column_stack([cells.row[order], cells.col[order]]).ravel()
    return _filled_up(a, ranked, count)


def _filled_up(run: Run, ranked: Array, count: int) -> Array:
    """Return the first of some classes, and if need be the most tested others."""
    most_tested = np.argsort(-run.true_totals, kind="stable")
    return _first_mentions(np.append(ranked, most_tested), count)


def _first_mentions(classes: Array, count: int) -> Array:
    places = np.unique(classes, return_index=True)[1]
    return np.asarray(classes[np.sort(places)[:count]])


def _largest(values: Array) -> float:
    return float(np.nanmax(np.abs(values), initial=0)) or 1.0


def _chosen(run: Run, classes: object, top: int | None, limit: int) -> Array:
    size = len(run.classes)
    if classes is not None:
        if top is not None:
            raise ValueError("give classes= or top=, not both")
        positions = run.classes.find(id_list(classes, "classes"), "classes")
        _check_size(len(positions), limit)
        return positions
    shown = size if top is None else min(as_int(top, "top", minimum=1), size)
    _check_size(shown, limit)
    if shown == size:
        return np.arange(size)
    return _filled_up(run, confused_classes(run, shown), shown)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(
            f"this heatmap holds at most {limit:,} classes, not {size:,}; "
            "zoom in with top= or classes="
        )


def _ordered(run: Run, positions: Array, order: str) -> tuple[Array, list[Block]]:
    if order == "matrix":
        return positions, []
    if order == "recall":
        recall = class_rates(run)["recall"][positions]
        return positions[np.argsort(recall, kind="stable")], []
    if order == "cluster":
        return _clustered(run, positions), []
    if order != "group":
        raise ValueError(
            f"order must be 'matrix', 'recall', 'group' or 'cluster', not {order!r}"
        )
    groups = run.classes.groups
    if groups is None:
        raise ValueError("order='group' needs groups; assign class_groups first")
    number, names = number_groups([groups[position] for position in positions])
    edges = starts_of(np.bincount(number)).tolist()
    blocks = list(map(Block, names, edges[:-1], edges[1:]))
    return positions[np.argsort(number, kind="stable")], blocks


def _clustered(run: Run, positions: Array) -> Array:
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    if len(positions) < 3:
        return positions
    # Row shares, as a pair rate from a single meeting would be mostly noise.
    totals = run.true_totals[positions, None]
    shares = np.nan_to_num(ratio(_counts_among(run, positions), totals))
    distances = squareform(2 - shares - shares.T, checks=False)
    return positions[leaves_list(linkage(distances, "average"))]


def _counts_among(run: Run, positions: Array) -> Array:
    return np.asarray(run.counts[positions][:, positions].toarray())
