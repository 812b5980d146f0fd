"""The wording of a results table."""

import math
from collections.abc import Mapping
from itertools import groupby, starmap
from typing import NamedTuple

import numpy as np

from episodic_cm.core.text import Notation, level, span
from episodic_cm.report.sections import Section
from episodic_cm.report.terms import (
    common_protocol,
    listed,
    lost_answers,
    name_of_test,
    runs_text,
    scope_of_runs,
)
from episodic_cm.stats.inference.design import Design
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.studies.averages import AVERAGE, AverageCell
from episodic_cm.stats.studies.cells import Cell, key_of
from episodic_cm.stats.studies.study import Study

# Like all our signs in text, these exist in the encodings cp1252 and GBK.
_MISSING, _OVER_TRAININGS = "–", "§"
_LOPSIDED = 0.15  # past this share of its width, an interval is no longer a ±


class Entry(NamedTuple):
    """What a cell says."""

    text: str
    best: bool


class Row(NamedTuple):
    """One line of a table's body."""

    names: list[str]  # its value of each row key
    entries: list[Entry]


class Span(NamedTuple):
    """A heading over several columns."""

    text: str
    first: int
    size: int


class Grid(NamedTuple):
    """A table as plain text."""

    stub: list[str]  # the names of the row keys
    columns: list[list[str]]  # a heading for each column key
    rows: list[Row]
    rules: list[int]  # the rows that begin a further block of rivals

    @property
    def header(self) -> list[str]:
        """All headings in one line."""
        return self.stub + [", ".join(headings) for headings in self.columns]

    @property
    def spans(self) -> list[list[Span]]:
        """The lines of headings but the last, with equal neighbours joined."""
        lines = []
        for depth in range(1, len(self.columns[0])):
            # Neighbours are joined only if all headings above them agree too.
            line, first = [], 0
            for headings, group in groupby(column[:depth] for column in self.columns):
                size = len(list(group))
                line.append(Span(headings[-1], first, size))
                first += size
            lines.append(line)
        return lines


def grid(study: Study, digits: Mapping[Metric, int] | None = None) -> Grid:
    """Arrange the cells, with rows and columns in their order of appearance."""
    spec, columns, missing = study.spec, study.columns, Entry(_MISSING, False)
    marks = _marks(study)
    notations = {
        metric: _notation(study, metric, (digits or {}).get(metric))
        for metric in study.metrics.values()
    }
    entries = {
        cell.key_by(spec.keys): _entry(study, cell, notations[cell.metric], marks)
        for cell in study.cells
    }
    headings = [
        list(starmap(study.label_of, each.items()))
        or list(map(study.heading_of, study.metrics))
        for each in columns
    ]
    rows = [
        Row(
            list(key_of(row, spec.rows)),
            [entries.get(key_of(row | each, spec.keys), missing) for each in columns],
        )
        for row in study.rows
    ]
    return Grid(spec.rows, headings, rows, _rules(study))


def caption(study: Study, mark: str) -> str:
    """Say what the numbers, the ± and the `mark` of the best cells mean."""
    return " ".join([_units(study), *explanation(study, mark, _marks(study))])


def _units(study: Study) -> str:
    """Name the metrics, and say which are in percent."""
    if not study.spec.has_measures:
        [metric] = study.metrics.values()
        title = f"Mean {metric.name}" if metric.is_users else metric.title
        return f"{title} (%)." if metric.in_percent else f"{title}."
    return f"The table gives {metrics_text(study)}."


def metrics_text(study: Study) -> str:
    """List the metrics by their names and any headings, with their units."""
    by_unit: dict[bool, list[str]] = {True: [], False: []}
    for measure, metric in study.metrics.items():
        says_more = measure.casefold() not in metric.name.casefold().split()
        text = metric.the_name
        text += f" ({measure})" if study.spec.has_headings and says_more else ""
        by_unit[metric.in_percent].append(text)
    percents, others = (list(dict.fromkeys(texts)) for texts in by_unit.values())
    if not percents:
        return listed(others)
    return f"{listed(percents)} in percent" + (
        f", and {listed(others)}" if others else ""
    )


def explanation(study: Study, mark: str, of_several: str = "") -> list[str]:
    """Return the sentences that a caption and the paragraph for a paper share.

    `of_several` is the sign of the cells that have several runs, if they have one.
    """
    spec, sentences = study.spec, []
    if protocol := common_protocol(study.runs_of_cells):
        sentences.append(f"Protocol: {protocol}.")
    if spec.pool:
        sentences.append(f"The episodes of each {listed(spec.pool)} are pooled.")
    if spec.average:
        sentences.append(f"{AVERAGE} is the plain mean over {spec.average}.")
    several = [cell.design for cell in study.runs_cells if cell.design.has_trainings]
    if spec.spread == "std" and several:
        counts = [len(design.parts) for design in several]
        runs = f"{span(min(counts), max(counts))} {runs_text(several[0])}"
        sentences.append(f"± gives the sample standard deviation over {runs}.")
    elif spec.spread == "interval" and (scope := _scope(study, of_several)):
        interval = f"{level(spec.confidence)} confidence interval"
        sentences.append(f"± gives the {interval} over {scope}.")
    return [*sentences, _meaning_of_bold(study, mark)]


def sections(study: Study) -> list[Section]:
    """Return the table for a terminal."""
    table = grid(study)
    lines = [table.header] + [
        [*names, *(entry.text + (" *" if entry.best else "") for entry in entries)]
        for names, entries in table.rows
    ]
    return [
        Section(table=lines, align="<" * len(lines[0])),
        Section(note=" ".join([caption(study, "*"), *cautions(study)])),
    ]


def cautions(study: Study) -> list[str]:
    """Return what the author must know of the cells and tests, beside the caption."""
    texts = [
        f"{text} {advice}" for _, text, advice in lost_answers(study.contests.tests)
    ]
    estimates = [cell.estimate for cell in study.runs_cells]
    bare = [e for e in estimates if math.isnan(e.half_width) and not math.isnan(e.mean)]
    if bare and study.spec.spread == "interval":
        texts.append(f"A cell has no ±: {bare[0].why_none}.")
    return texts


def _marks(study: Study) -> str:
    """Return the sign for a ± over several runs, if only some cells have that."""
    kinds = {cell.design.has_trainings for cell in study.runs_cells}
    return _OVER_TRAININGS if len(kinds) > 1 and study.spec.spread != "std" else ""


def _rules(study: Study) -> list[int]:
    """Return where blocks of rows begin, if the rows of each contest stand together."""
    spec = study.spec
    fixed = [key for key in spec.rows if key not in spec.compete]
    contests = [key_of(row, fixed) for row in study.rows]
    starts = [n for n in range(1, len(contests)) if contests[n] != contests[n - 1]]
    stand_together = len(starts) + 1 == len(set(contests))
    have_rivals = len(set(contests)) < len(contests)
    return starts if stand_together and have_rivals else []


def _notation(study: Study, metric: Metric, digits: int | None) -> Notation:
    """Return one notation for all cells of a metric, so that their points line up."""
    if digits is not None or metric.in_percent:
        return Notation(metric.in_percent, 2 if digits is None else digits)
    cells = [cell for cell in study.cells if cell.metric == metric]
    sides = [
        abs(end - cell.estimate.mean) for cell in cells for end in study.ends_of(cell)
    ]
    largest = np.fmax.reduce([abs(cell.estimate.mean) for cell in cells])
    return Notation.plain(min((side for side in sides if side > 0), default=0), largest)


def _entry(study: Study, cell: Cell, notation: Notation, of_several: str) -> Entry:
    mean, (low, high) = cell.estimate.mean, study.ends_of(cell)
    if math.isnan(mean):
        return Entry(_MISSING, False)
    number = notation.number
    text, above, below = number(mean), high - mean, mean - low
    half_width = cell.estimate.half_width
    is_lopsided = abs(above - below) > _LOPSIDED * (above + below)
    if study.spec.spread == "std":
        std = cell.std * (100 if notation.in_percent else 1)
        text += "" if math.isnan(std) else f" ± {std:.{notation.digits}f}"
    elif is_lopsided or mean + half_width > cell.metric.highest:
        text += f" +{number(above)}/-{number(below)}"
    elif not math.isnan(half_width):
        text += f" ± {number(half_width)}"
    if "trainings" in cell.estimate.over:
        text += of_several
    return Entry(text, cell in study.contests.bold)


def _scope(study: Study, of_several: str) -> str:
    """Say what the intervals of the cells are over, and how many those were."""
    counts: dict[str, list[int]] = {}
    for cell in study.runs_cells:
        if not math.isnan((estimate := cell.estimate).half_width):
            words = _sources(cell.design, cell.metric, estimate)
            if of_several and cell.design.has_trainings:
                words += f" ({of_several})"
            counts.setdefault(words, []).append(estimate.units or estimate.n)
    return " or ".join(f"{span(min(n), max(n))} {words}" for words, n in counts.items())


def _meaning_of_bold(study: Study, mark: str) -> str:
    """Say which cells are marked as best, and by which tests."""
    spec, tests = study.spec, study.contests.tests
    if not tests:
        return "No cell is marked as best, as none could be tested against a rival."
    best = "the best of a column"
    if set(spec.compete) != set(spec.rows):
        fixed = [key for key in spec.keys if key not in spec.compete]
        best = f"the best {listed(spec.compete)}"
        best += f" for each {listed(fixed)}" if fixed else ""
    names = " or ".join(dict.fromkeys(map(name_of_test, tests)))
    matches = study.contests.matches
    if any(isinstance(match.a, AverageCell) for match in matches):
        names += f", and an adapted t test for {AVERAGE}"
    ways = {"higher" if m.lower_is_better else "lower" for m in study.metrics.values()}
    worse = ways.pop() if len(ways) == 1 else "worse"
    text = (
        f"{mark} marks {best}, and those that are not significantly {worse} over "
        f"{_scope_of_tests(study)} ({names}; Holm, {level(1 - spec.confidence)})."
    )
    kinds = dict.fromkeys(f"{test.design.noun}s" for test in tests if test.largest_cut)
    if kinds:
        text += f" In a test, {listed(kinds)} that a run lacks were left out."
    if study.contests.untested:
        text += " A cell that has no tested rival on the same data is not marked."
    return text


def _scope_of_tests(study: Study) -> str:
    """Say what the tests are over, and for which metrics if those differ in it."""
    metrics_by_scope: dict[str, dict[str, None]] = {}
    metrics = list(study.metrics.values())
    for test in sorted(study.contests.tests, key=lambda t: metrics.index(t.metric)):
        scope = _sources(test.design, test.metric, test.difference)
        metrics_by_scope.setdefault(scope, {})[test.metric.the_name] = None
    if len({frozenset(names) for names in metrics_by_scope.values()}) == 1:
        return " or ".join(metrics_by_scope)
    return ", or over ".join(
        f"{scope} for {listed(names)}" for scope, names in metrics_by_scope.items()
    )


def _sources(design: Design, metric: Metric, estimate: Estimate) -> str:
    """List what a variance is over: "runs that differ in seed, and their samples"."""
    if not design.has_draws:
        return f"{runs_text(design)}, on {scope_of_runs(design, metric)}"
    text = design.over
    if design.has_trainings:
        text = f"{runs_text(design)}, and their {text}"
    return f"{text}, with these supports" if estimate.with_these_supports else text
