"""What a static heatmap shows, from its view and the caller's options."""

import inspect
from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import is_color_like

from episodic_cm.core import Array
from episodic_cm.core.text import printable, printable_lines, rounded
from episodic_cm.inputs.arrays import as_switch
from episodic_cm.plots.figure import Headings
from episodic_cm.plots.view import FEW_CLASSES, HANDFUL, MANY_CLASSES, View

BAR_KEYWORDS = {"cbar", "cbar_ax", "cbar_kws"}
NEAR_ZERO = "0", "<.01"
_NARROW = {"<0.01": "<.01", ">0.99": ">.99"}  # as wide as any other rate
# seaborn's keywords that may hold a value for each class, which we put in order.
_BY_CLASS = "annot", "mask", "xticklabels", "yticklabels"


class Ticks(NamedTuple):
    """The names along one axis."""

    names: list[str]
    step: int | None = None  # if the caller asked for every nth name; 0 for none


@dataclass(frozen=True, eq=False)
class Content:
    """All that a heatmap should show, before we know how much of it fits."""

    view: View  # with NaN in the cells that the caller masked
    has_data: Array  # which cells had a value before that
    is_split: bool  # whether the errors get a colour scale of their own
    numbers: Array | None  # the text of each cell
    numbers_are_asked_for: bool  # if not, they give way where they do not fit
    rows: Ticks
    columns: Ticks
    headings: Headings
    keywords: dict[str, Any]  # the caller's other keywords, for seaborn

    @property
    def texts(self) -> list[str]:
        """All that the fonts must be able to show."""
        groups = [block.name for block in self.view.blocks]
        numbers = [] if self.numbers is None else list(self.numbers.flat)
        return [
            *self.headings,
            *self.rows.names,
            *self.columns.names,
            *groups,
            *numbers,
        ]


def content_of(
    view: View,
    *,
    annotate: bool | None = None,
    fmt: str | None = None,
    split_colors: bool | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **keywords: Any,
) -> Content:
    """Check and apply the options that `Results.plot` describes."""
    _check_keywords(keywords)
    given = {name: value for name, value in keywords.items() if value is not None}
    is_split = _is_split(view, as_switch(split_colors, "split_colors"), given)
    masked = _masked(view, given["mask"]) if "mask" in given else view
    numbers, are_asked_for = _numbers(masked, given.get("annot", annotate), fmt)
    return Content(
        view=masked,
        has_data=~np.isnan(view.values),
        is_split=is_split,
        numbers=numbers,
        numbers_are_asked_for=are_asked_for,
        rows=_ticks(view, given, "yticklabels"),
        columns=_ticks(view, given, "xticklabels"),
        headings=Headings(
            title=view.title if title is None else title,
            xlabel="Predicted class" if xlabel is None else xlabel,
            ylabel="True class" if ylabel is None else ylabel,
        ),
        keywords={name: given[name] for name in given if name not in _BY_CLASS},
    )


def sets_the_colors(given: dict[str, Any]) -> bool:
    """Tell whether some keywords describe a colour scale, and not just its top."""
    return bool(
        given.keys() & {"cmap", "norm", "center", "vmin"} or given.get("robust")
    )


def _check_keywords(keywords: dict[str, Any]) -> None:
    """Refuse what seaborn does not know, and lists that we could not put in order."""
    signatures = map(inspect.signature, (sns.heatmap, Axes.pcolormesh))
    named = {name for each in signatures for name in each.parameters}
    named -= {"self", "data", "args", "kwargs"}
    for name, value in keywords.items():
        if not (name in named or hasattr(QuadMesh, f"set_{name}")):
            raise TypeError(f"neither plot() nor sns.heatmap has the keyword {name!r}")
        may_be_list = name in (*_BY_CLASS, "cmap")
        if not may_be_list and np.ndim(value) and not is_color_like(value):
            raise ValueError(f"{name} must be one value for all cells, not a list")


def _is_split(view: View, wanted: bool | None, keywords: dict[str, Any]) -> bool:
    """Tell whether the errors get a colour scale of their own."""
    if wanted is not None:
        return wanted
    if sets_the_colors(keywords):
        return False
    if view.by == "pair" or view.is_difference:  # whose errors are large
        return len(view) > FEW_CLASSES
    # The whole run decides, as zooming in does not make a share of a row any larger.
    is_styled = keywords.keys() & {"mask", *BAR_KEYWORDS}
    return len(view.run.classes) > (FEW_CLASSES if is_styled else HANDFUL)


def _masked(view: View, mask: Any) -> View:
    """Hide some cells among the classes, given as seaborn takes them."""
    if np.isscalar(mask):
        hidden = np.full((len(view), len(view)), mask)
    else:
        hidden = view.in_order(mask, "mask", 2)
    hidden = np.pad(hidden.astype(bool), ((0, 0), (0, len(view.extra_columns))))
    return replace(view, values=np.where(hidden, np.nan, view.values))


def _ticks(view: View, keywords: dict[str, Any], keyword: str) -> Ticks:
    """Read `xticklabels` or `yticklabels` as seaborn does."""
    given = keywords.get(keyword, "auto")
    names = [printable(view.run.classes.distinct_names[i]) for i in view.positions]
    blank = [""] * len(names)
    if isinstance(given, str) and given == "auto":
        return Ticks(names)
    if not isinstance(given, Sized):  # a number or a boolean
        return Ticks(names if given else blank, step=int(given))
    if not len(given):
        return Ticks(blank, step=0)
    own_names = view.in_order(given, keyword, 1)
    return Ticks([printable_lines(str(name)) for name in own_names])


def _numbers(view: View, annot: Any, fmt: str | None) -> tuple[Array | None, bool]:
    """Return the text of each cell, if any, and whether the caller asked for it."""
    is_table = np.ndim(annot) > 0
    wanted = True if is_table else as_switch(annot, "annotate")
    if wanted and len(view) > MANY_CLASSES:
        raise ValueError(
            f"annotate=True fits at most {MANY_CLASSES} classes, not {len(view):,}; "
            "zoom in with top= or classes="
        )
    if wanted is False or (wanted is None and len(view) > FEW_CLASSES):
        return None, False
    texts = _given_texts(view, annot, fmt) if is_table else _value_texts(view, fmt)
    if wanted is None and len(view) > HANDFUL:
        texts[_is_minor_error(view, texts)] = ""
    return texts, bool(wanted)


def _given_texts(view: View, annot: Any, fmt: str | None) -> Array:
    texts = np.full(view.values.shape, "", object)
    for cell, value in np.ndenumerate(view.in_order(annot, "annot", 2)):
        usual = ".2g" if isinstance(value, float) else ""  # as in seaborn
        texts[cell] = printable_lines(_formatted(value, usual if fmt is None else fmt))
    return texts


def _value_texts(view: View, fmt: str | None) -> Array:
    """Return the number of each cell, or "" where it has no data."""
    texts = np.full(view.values.shape, "", object)
    for row, column in np.argwhere(~np.isnan(view.values)).tolist():
        count, value = view.counts[row, column], view.values[row, column]
        if fmt is not None:
            text = _formatted(float(value) if view.by else int(count), fmt)
        elif view.is_difference:
            text = f"{value:+.2f}".replace("0.", ".").replace("-", "−")
            text = text if round(value, 2) else "0"
        else:
            text = rounded(value, 2) if view.by and count else str(count)
        texts[row, column] = _NARROW.get(text, text)
    return texts


def _formatted(value: Any, fmt: str) -> str:
    """Format the number of a cell."""
    try:
        return format(value, fmt)
    except (TypeError, ValueError):
        is_count = isinstance(value, int)
        kind = "counts, such as ',d'" if is_count else "rates, such as '.0%'"
        raise ValueError(f"fmt must be a format for {kind}, not {fmt!r}") from None


def _is_minor_error(view: View, texts: Array) -> Array:
    """Mark all errors but the largest, of which there are twice as many as rows."""
    errors = np.nan_to_num(np.abs(view.errors))
    largest_minor = np.sort(errors, axis=None)[-2 * len(view) - 1]
    is_minor = (errors <= largest_minor) | np.isin(texts, NEAR_ZERO)
    np.fill_diagonal(is_minor, False)
    return np.asarray(is_minor)
