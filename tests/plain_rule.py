"""The variance of docs/methods.md for one statistic, with a loop for every sum."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import stats


class Answer(NamedTuple):
    side: int
    run: int
    draw: object
    unit: int
    true: int
    weight: float  # they add up to 1 on each side
    y: float


def stack(sides, unit_of, outcomes=None, chosen=None):
    """Return the answers of some lists of runs, and the units that each draw shares.

    A run is a list of (classes, gt, pred[, ids]). `unit_of` gives each sample's unit,
    or is None for classes. `chosen` says whether a query of a class, beside a class
    list, is in a pooled rate; by default the statistic is the mean accuracy.
    """
    answers, shared = [], defaultdict(set)
    runs = [(side, run) for side, own in enumerate(sides) for run in own]
    for number, (side, run) in enumerate(runs):
        rows, first_try = [], {}
        for position, (classes, gt, pred, *given) in enumerate(run):
            ids = given[0] if given else {}
            queries, supports = ids.get("query_ids", gt), ids.get("support_ids", [])
            task = (frozenset(queries), frozenset(supports)) if ids else position
            draw = frozenset(classes), first_try.setdefault(task, position)
            if unit_of is None:
                shared[draw] |= set(classes)
            else:
                shared[draw] |= {unit_of[sample] for sample in supports}
            ys = outcomes[number][position] if outcomes else 1.0 * (gt == pred)
            for true, sample, y in zip(classes[gt], queries, ys, strict=True):
                if chosen is None or chosen(true, classes):
                    unit = true if unit_of is None else unit_of[sample]
                    own = draw if len(run) > 1 else sample
                    weight = 1 if chosen else 1 / len(gt)
                    rows.append(Answer(side, number, own, unit, true, weight, y))
        total = len(sides[side]) * sum(row.weight for row in rows)
        answers += [row._replace(weight=row.weight / total) for row in rows]
    return answers, shared if len(runs[0][1]) > 1 else {}


def over_draws(answers):
    residual, holders = defaultdict(float), defaultdict(set)
    for side in {each.side for each in answers}:
        own = [each for each in answers if each.side == side]
        mean, count = sum(a.weight * a.y for a in own), len({a.draw for a in own})
        scale = (-1) ** side * (count / (count - 1)) ** 0.5
        for each in own:
            residual[each.draw] += scale * each.weight * (each.y - mean)
            holders[each.draw].add(side)
    kinds = defaultdict(list)
    for draw, sides in holders.items():
        kinds[frozenset(sides)].append(residual[draw] ** 2)
    return added(
        [(sum(squares), max(len(squares) - 1, 1)) for squares in kinds.values()]
    )


def jackknife(answers, shared, unit_of):
    """Return what units add. The six classes have nine samples each, in order."""
    side, run, draws, unit, true, w, y = zip(*answers, strict=True)
    side, run, unit, true, w, y = map(np.array, (side, run, unit, true, w, y))
    numbers = {key: number for number, key in enumerate(dict.fromkeys(draws))}
    draw = np.array([numbers[key] for key in draws])
    true = 0 * true if unit_of is None else true
    r = (-1.0) ** side * w * y
    for group in {*zip(run, true, strict=True)}:
        own = (run == group[0]) & (true == group[1])
        r[own] -= w[own] * r[own].sum() / w[own].sum()
    w = w / w.sum()

    strata = [list(range(6))]
    if unit_of is not None:  # classes that share a unit are one stratum
        strata = []
        for c in range(6):
            units = set(unit_of[9 * c : 9 * c + 9])
            linked = [s for s in strata if units.intersection(s)]
            strata = [s for s in strata if s not in linked] + [[*units.union(*linked)]]

    def across(column):
        return column.sum() ** 2 - column @ column

    results = []
    for sharing in shared, {}:
        touches = {
            u: (unit == u)
            | np.array([u in sharing.get(key, ()) for key in numbers])[draw]
            for stratum in strata
            for u in stratum
        }
        reach = np.array(
            [
                w[touches[u] & (true == c)].sum() / w[true == c].sum()
                for u, c in zip(unit, true, strict=True)
            ]
        )
        variance = inverse_freedom = 0
        for stratum in strata:
            a, b = (
                np.array([np.bincount(draw, v * touches[u]) for u in stratum])
                for v in (r, w)
            )
            if across(b.sum(0)) < 1e-15:
                continue
            a -= b * a.sum() / b.sum()
            same = sum(map(across, b)) / across(b.sum(0))
            own = np.isin(unit, stratum)
            p = np.average(reach[own], weights=w[own]) if own.any() else w @ reach
            variance += (sum(map(across, a)) - same * across(a.sum(0))) / (1 - p) ** 2
            inverse_freedom += w[own].sum() ** 2 * same / max(1 - same, same)
        results.append((variance, 1 / max(inverse_freedom, 1e-6)))
    return max(results[0][0], results[1][0], 0), results[0][1]


def spreads(sides, unit_of=None, *, over_units=True, paired=False):
    """Return the variance of a's mean accuracy less b's, and its freedom.

    With several runs on a side, those over the runs alone follow.
    """
    answers, shared = stack(sides, unit_of)
    variance, freedom = over_draws(answers)
    if over_units:
        extra, limit = jackknife(answers, shared, unit_of)
        variance, freedom = variance + extra, min(freedom, limit)
    values = [
        np.array([np.mean([np.mean(e[1] == e[2]) for e in run]) for run in side])
        for side in sides
    ]
    values = [values[0] - values[1]] if paired else values
    trainings = [(v.var(ddof=1) / len(v), len(v) - 1) for v in values if len(v) > 1]
    total = added([(variance, freedom), *trainings])
    return [total, added(trainings)] if trainings else [total]


def least_sure(mean, spreads):
    """Return the widest 95% interval and the largest p-value of some spreads."""
    tests = [stats.t(freedom, mean, variance**0.5) for variance, freedom in spreads]
    p_values = [2 * min(t.cdf(0), t.sf(0)) for t in tests]
    return min(t.interval(0.95) for t in tests), max(p_values)


def added(spreads):
    variance = sum(each for each, _ in spreads)
    return variance, variance**2 / sum(each**2 / freedom for each, freedom in spreads)
