"""Check the verdicts of `table` and `compare` on the protocols of real papers.

Each protocol gets 400 studies of equal methods, and 200 in which method 0 leads by a
clear gap. Those are enough to show the power, and a reversal that is not rare.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.calibration.plan import RERUN_FACTOR
from benchmarks.printing import print_table
from benchmarks.simulations.protocols import AVERAGE, CLEAR_GAP, PROTOCOLS

LEAST_COVERAGE, MOST_FALSE_WINNERS, MOST_REVERSALS = 0.92, 0.08, 0.01
# Each model loses the samples that are hard for it, so no cut can be fair. In place of
# few false winners, the aim is that every study has the caution.
UNFAIR_PROTOCOL = "Lost, 15% and 35%"
CAUTION = "the comparison is not fair"  # of a cut that left out much of a run

INTERVALS = ["cell", "average"]
VERDICTS = ["cell", "average", "compare"]
A_TIE = -1  # in place of the number of the winning method


class Figures(NamedTuple):
    """What was measured of a protocol: a Series by the kind of interval or verdict."""

    coverage: pd.Series
    false_winners: pd.Series
    reversals: pd.Series
    power: pd.Series
    width: pd.Series
    cautioned: float  # the share of studies whose table and comparison both have it


def kind_of(setting):
    return "average" if setting == AVERAGE else "cell"


def intervals_of(study, cells):
    """Yield a record for each interval of a study's table."""
    for cell in cells.itertuples():
        truth = study.truth(cell.method, cell.setting)
        yield {
            "kind": kind_of(cell.setting),
            "place": f"{cell.method}, {cell.setting}",
            "covers": cell.low <= truth <= cell.high,
            "half_width": (cell.high - cell.low) / 2,
            "error": abs(cell.mean - truth),
        }


def verdicts_of(cells, comparison):
    """Yield a record for each column of a table, and one for the comparison.

    A column has a winner if just one of its two cells is bold.
    """
    for setting, column in cells.groupby("setting", sort=False):
        bold = column["method"][column["best"]].tolist()
        yield {"kind": kind_of(setting), "winner": bold[0] if len(bold) == 1 else A_TIE}
    leader = 0 if comparison.difference.mean > 0 else 1
    yield {"kind": "compare", "winner": leader if comparison.p_value < 0.05 else A_TIE}


def measure(protocol, studies, seed):
    """Simulate studies of equal methods, and half as many with a clear gap."""
    intervals, verdicts, cautions = [], [], []
    for number, gap in enumerate([0] * studies + [CLEAR_GAP] * (studies // 2)):
        study = protocol(np.random.default_rng([*seed, number]), gap)
        table, comparison = study.table(), study.compare()
        cells = table.cells
        intervals += intervals_of(study, cells)
        verdicts += [{"gap": gap, **each} for each in verdicts_of(cells, comparison)]
        cautions.append(all(CAUTION in each.describe() for each in (table, comparison)))
    return summarise(pd.DataFrame(intervals), pd.DataFrame(verdicts), cautions)


def summarise(intervals, verdicts, cautions):
    equal, unequal = verdicts.query("gap == 0"), verdicts.query("gap > 0")
    return Figures(
        coverage=intervals.groupby("kind")["covers"].mean(),
        false_winners=(equal["winner"] != A_TIE).groupby(equal["kind"]).mean(),
        reversals=(unequal["winner"] == 1).groupby(unequal["kind"]).mean(),
        power=(unequal["winner"] == 0).groupby(unequal["kind"]).mean(),
        width=relative_width(intervals),
        cautioned=np.mean(cautions),
    )


def relative_width(intervals):
    """Return the median half-width, over the one that would just cover 95%.

    Each place in the table has its own spread, so this is the median of their ratios.
    """
    places = intervals.groupby(["kind", "place"])
    ratios = places["half_width"].median() / places["error"].quantile(0.95)
    return ratios.groupby("kind").median()


def missed_aims(name, figures):
    """List the aims that a protocol misses."""
    is_met = {
        "coverage": figures.coverage.min() >= LEAST_COVERAGE,
        "reversals": figures.reversals.max() <= MOST_REVERSALS,
    }
    if name == UNFAIR_PROTOCOL:
        is_met["caution"] = figures.cautioned == 1
    else:
        is_met["false winners"] = figures.false_winners.max() <= MOST_FALSE_WINNERS
    return [aim for aim in is_met if not is_met[aim]]


def row_of(name, figures):
    """Return a row of the printed table, in percent but for the width."""

    def listed(values, kinds, style):
        return " / ".join(
            format(values[kind], style) if kind in values else "-" for kind in kinds
        )

    return [
        name,
        listed(100 * figures.coverage, INTERVALS, ".1f"),
        listed(100 * figures.false_winners, VERDICTS, ".1f"),
        f"{100 * figures.reversals.max():.1f}",
        listed(100 * figures.power, VERDICTS, ".0f"),
        listed(figures.width, INTERVALS, ".1f"),
        f"{100 * figures.cautioned:.0f}",
    ]


def main(plan):
    studies, rows, reruns = plan.scaled(400), [], {}
    for number, name in plan.chosen(PROTOCOLS):
        figures = measure(PROTOCOLS[name], studies, seed=[number, 0])
        print(*row_of(name, figures), sep=" | ", file=sys.stderr, flush=True)
        if missed_aims(name, figures):  # among so many figures, some do by chance
            figures = measure(PROTOCOLS[name], RERUN_FACTOR * studies, seed=[number, 1])
            reruns[name] = missed_aims(name, figures)
        rows.append(row_of(name, figures))

    print("In percent, but for the width, and for cells / averages / compare.\n")
    columns = "Coverage", "False winners", "Reversed", "Power", "Width", "Caution"
    print_table(["Protocol", *columns], rows)
    for name, missed in reruns.items():
        outcome = f"still misses: {', '.join(missed)}" if missed else "meets every aim"
        print(f"Rerun with {RERUN_FACTOR * studies:,} studies: {name} {outcome}")
    if not any(reruns.values()):
        print("No protocol misses an aim.")
