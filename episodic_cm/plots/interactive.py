"""The plotly heatmap."""

import html
from types import ModuleType
from typing import Any

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.text import display_width, percent, wrapped
from episodic_cm.plots.view import (
    FEW_CLASSES,
    MANY_CLASSES,
    NO_DATA_COLOR,
    OTHER,
    TENTATIVE,
    View,
)
from episodic_cm.stats.rates import ratio

# As in the static heatmap, zero is white and the rarest error still shows.
_ERROR_COLORS = [[0, "white"], [1e-9, "#fee391"], [0.5, "#ec7014"], [1, "#662506"]]
_VEIL = "rgba(255, 255, 255, 0.6)"
_NAME_COLUMNS, _NAME_LINES = 24, 3
_LARGE_TYPE, _SMALL_TYPE = 12, 9  # of the names of few classes, and of more
_CHARACTER = 7  # pixels across, in large type
_TITLE_HEIGHT, _LEGEND_HEIGHT, _BARS_HEIGHT = 30, 55, 140  # pixels
_NAMES = "true: %{y}<br>predicted: %{x}<br>"
_END = "<extra></extra>"  # or plotly adds the name of the trace


def plotly_script() -> str:
    """Return plotly.js, for a page to hold."""
    return str(_plotly().offline.get_plotlyjs())


def draw(view: View, *, titled: bool = True) -> Any:
    """Return a plotly figure of a view."""
    figure, labels = _plotly().graph_objects.Figure(), _categories(view)
    axes = {"x": labels, "y": labels[: len(view)], "hoverongaps": False}
    if len(view) <= FEW_CLASSES:
        axes |= {"xgap": 1, "ygap": 1}
    for trace in _layers(view):
        figure.add_heatmap(**axes, **trace)
    for name, color in _keys(view).items():
        marker = {"symbol": "square", "size": 13, "color": color}
        marker["line"] = {"color": "#888", "width": 1}
        figure.add_scatter(x=[None], y=[None], mode="markers", name=name, marker=marker)
    headroom = _TITLE_HEIGHT if titled else 0
    figure.update_layout(_layout(view, labels, headroom), **_group_marks(view))
    if titled:
        corner = {"x": 0.01, "y": 0.99, "yanchor": "top"}
        figure.update_layout(title={"text": _escape(view.run.protocol), **corner})
    return figure


def narrowest(view: View) -> int:
    """Return the pixels across which the figure is still legible."""
    columns = len(view) + len(view.extra_columns)
    names = _names_width(_categories(view))
    if len(view) <= FEW_CLASSES:
        return names + 30 * columns + 50
    # The cap leaves a laptop room for the longest names.
    return names * _SMALL_TYPE // _LARGE_TYPE + min(8 * columns, 600) + 50


def _plotly() -> ModuleType:
    try:
        import plotly.graph_objects
        import plotly.offline
    except ImportError as error:
        raise ImportError(
            "interactive figures need plotly, the extra 'html': run "
            "`pip install plotly`, or `pip install '.[html]'` in the episodic_cm folder"
        ) from error
    module: ModuleType = plotly
    return module


def _layers(view: View) -> list[dict[str, Any]]:
    """Return traces that lie on each other. The first has every value."""
    is_diagonal = np.eye(len(view), view.values.shape[1], dtype=np.bool_)
    values = view.values.astype(np.float32) if view.by else view.values
    is_extra = np.broadcast_to(np.arange(values.shape[1]) >= len(view), values.shape)
    layers: list[dict[str, Any]] = [
        {
            "z": values,
            "colorscale": _ERROR_COLORS,
            **_scale(view, "errors", view.error_scale, 0),
            **_numbers(view, ~is_diagonal & ~is_extra & ~view.tentative),
            **_of_cells(view),
        },
        {
            "z": np.where(is_diagonal, values, np.nan),
            "colorscale": "Blues",
            **_of_diagonal(view),
            **_scale(view, "correct", view.full_scale, 1),
            **_numbers(view, is_diagonal & ~view.tentative),
        },
    ]
    if view.extra_columns:  # sums of many cells, which would burst the errors' scale
        layers.append(
            {
                "z": np.where(is_extra, values, np.nan),
                "colorscale": [[0, "white"], [1, "#54278f"]],
                "hovertemplate": _about_extra(view),
                **_scale(view, ", ".join(view.extra_columns), view.extra_scale, 2),
                **_numbers(view, is_extra),
            }
        )
    if np.isnan(values).any():
        grey = _flat_layer(np.isnan(values), NO_DATA_COLOR)
        layers.append(grey | {"hovertemplate": _no_data(view)})
    if view.tentative.any():
        veil = _flat_layer(view.tentative, _VEIL)
        layers.append(veil | {"hoverinfo": "skip"} | _numbers(view, view.tentative))
    return layers


def _flat_layer(where: Array, color: str) -> dict[str, Any]:
    """Return a trace that covers some cells in one colour."""
    z = np.where(where, np.float32(0), np.float32("nan"))
    return {"z": z, "colorscale": [[0, color], [1, color]], "showscale": False}


def _scale(view: View, name: str, top: float, place: int) -> dict[str, Any]:
    """Return the range of a trace, and its colour bar under the plot."""
    bars = 2 + bool(view.extra_columns)
    ticks = [0, top / 2, top] if view.by and bars == 2 else [0, top]
    texts = [percent(tick) if view.by else f"{tick:,.0f}" for tick in ticks]
    texts[0] = "&gt;0" if name == "errors" else "0"
    bar = {
        "title": {"text": name, "side": "bottom"},
        "orientation": "h",
        "x": place / bars,
        "xanchor": "left",
        "len": 0.94 / bars,
        "y": 0,
        "yref": "container",
        "yanchor": "bottom",
        "thickness": 10,
        "outlinewidth": 0,
        "tickvals": ticks,
        "ticktext": [text.replace(".0%", "%") for text in texts],
        "tickangle": 0,
    }
    return {"zmin": 0, "zmax": top, "colorbar": bar}


def _numbers(view: View, where: Array) -> dict[str, Any]:
    if len(view) > FEW_CLASSES:
        return {}
    texts = np.full(view.values.shape, "", object)
    for row, column in np.argwhere(where & ~np.isnan(view.values)):
        count, value = view.counts[row, column], view.values[row, column]
        text = percent(value, 0) if view.by and count else f"{count:,}"
        texts[row, column] = html.escape(text)
    size = 13 if len(view) <= 10 else 10
    return {"text": texts.tolist(), "texttemplate": "%{text}", "textfont_size": size}


def _keys(view: View) -> dict[str, str]:
    keys = {view.meaning_of_zero: "white"}
    if np.isnan(view.values).any():
        keys["no queries" if view.never_met is None else "never met"] = NO_DATA_COLOR
    if view.tentative.any():
        keys[f"paler: {TENTATIVE}"] = "#f7c6a1"
    return keys


def _height_of_cells(rows: int, labels: list[str]) -> float:
    """Return the pixels that all rows take: enough to name each, if they are named."""
    if rows > MANY_CLASSES:
        return 900
    if rows > FEW_CLASSES:
        return max(rows * 9.5, 420)
    lines = max((label.count("<br>") + 1 for label in labels), default=1)
    usual = min(400 / max(rows, 1), 70)
    for_numbers, for_names = 26, 15 * lines
    return rows * max(usual, for_numbers, for_names)


def _layout(view: View, labels: list[str], headroom: int) -> dict[str, Any]:
    size, is_few = len(view), len(view) <= FEW_CLASSES
    font_size = _LARGE_TYPE if is_few else _SMALL_TYPE
    axis = {
        "type": "category",
        "showgrid": False,
        "zeroline": False,
        "ticks": "",
        "automargin": True,
        "tickfont_size": font_size,
    }
    # A step of one names every class, where plotly would leave some out.
    rows = {"dtick": 1} if size <= MANY_CLASSES else {}
    columns = {"dtick": 1} if is_few else {}
    if max(map(len, labels), default=0) > 3:
        columns["tickangle"] = -90
    # These names stand upright above the matrix.
    standing = _group_names(view) if _groups_stand(view) else []
    standing += [] if is_few else [" / ".join(view.extra_columns)]
    top = _LEGEND_HEIGHT + max(_names_width(standing), 15)
    bottom = _names_width(labels) * font_size // _LARGE_TYPE + _BARS_HEIGHT
    height = int(headroom + top + _height_of_cells(size, labels) + bottom)
    return {
        "template": "none",
        "xaxis": {
            "title": {
                "text": f"Predicted class<br><sub>Colours: {view.quantity}</sub>",
                "standoff": 10,
            },
            "range": [-0.5, len(labels) - 0.5],
            **axis,
            **columns,
        },
        "yaxis": {
            "title": {"text": "True class", "standoff": 8},
            "range": [size - 0.5, -0.5],
            **axis,
            **rows,
        },
        "legend": {
            "orientation": "h",
            "xref": "container",
            "yref": "container",
            "x": 0,
            "y": 1 - headroom / height,
            "yanchor": "top",
            "itemclick": False,
            "itemdoubleclick": False,
        },
        "showlegend": True,
        "hoverlabel": {"bgcolor": "white", "font_color": "black", "align": "left"},
        # The first of these would upload unpublished results.
        "modebar_remove": ["sendChartToCloud", "select", "lasso"],
        "modebar_bgcolor": "rgba(0, 0, 0, 0)",
        "modebar_color": "#999",
        "modebar_activecolor": "#0072b2",
        "plot_bgcolor": "#eee",
        # plotly's own margin would stop short of long names and the title together.
        "margin": {"l": 20, "r": 10, "t": headroom + top, "b": bottom},
        "height": height,
    }


def _group_marks(view: View) -> dict[str, list[dict[str, Any]]]:
    """Rule off the groups, and name those that have room above their columns."""
    line = {"type": "line", "line": {"color": "#555", "width": 1}}
    shapes = []
    for block in view.blocks[1:]:
        at = block.start - 0.5
        shapes.append({**line, "x0": at, "x1": at, "y0": 0, "y1": 1, "yref": "paper"})
        shapes.append({**line, "y0": at, "y1": at, "x0": 0, "x1": 1, "xref": "paper"})
    above = {"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
    above["textangle"] = -90 if _groups_stand(view) else 0
    annotations = [
        {
            "text": name,
            "x": (start + stop - 1) / 2,
            "visible": stop - start >= len(view) / 50,
            **above,
        }
        for name, (_, start, stop) in zip(_group_names(view), view.blocks, strict=True)
    ]
    if len(view) > FEW_CLASSES:  # where plotly names only some of the columns
        text = " / ".join(view.extra_columns)
        last = {"x": view.values.shape[1] - 1, "textangle": -90, "xanchor": "right"}
        annotations += [{"text": text, **above, **last, "xshift": 6}] if text else []
    return {"shapes": shapes, "annotations": annotations}


def _group_names(view: View) -> list[str]:
    return [_label(block.name, 1) for block in view.blocks]


def _groups_stand(view: View) -> bool:
    """Whether some group is too narrow for its name to lie above it."""
    return any(
        display_width(name) * _CHARACTER > 300 * (stop - start) / len(view)
        for name, start, stop in view.blocks
    )


def _categories(view: View) -> list[str]:
    """Return column labels that all differ, or plotly would merge the columns."""
    names = [view.run.classes.distinct_names[i] for i in view.positions]
    lines = _NAME_LINES if len(view) <= FEW_CLASSES else 1
    labels: dict[str, None] = {}
    for number, name in enumerate([*names, *view.extra_columns], 1):
        label = _label(name, lines) or " "
        while label in labels:
            label += f" ({number})"
        labels[label] = None
    return list(labels)


def _label(name: str, lines: int) -> str:
    columns = _NAME_COLUMNS if lines > 1 else 2 * _NAME_COLUMNS
    return "<br>".join(map(_escape, wrapped(name, columns, lines)))


def _names_width(labels: list[str]) -> int:
    lines = (html.unescape(line) for label in labels for line in label.split("<br>"))
    return _CHARACTER * max(map(display_width, lines), default=0)


def _escape(text: str) -> str:
    """Keep text from being read as plotly's subset of HTML, or as TeX."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def _of_cells(view: View) -> dict[str, Any]:
    """Return the properties of a trace that give both rates, with denominators."""
    totals = np.broadcast_to(
        view.run.true_totals[view.positions, None], view.counts.shape
    )
    details = [view.counts, totals, ratio(view.counts, totals)]
    text = _NAMES + _rate(share=2, total=1, among="of the true class")
    if view.exposure is not None:
        exposure = np.column_stack([view.exposure, totals[:, len(view) :]])
        details += [exposure, ratio(view.counts, exposure)]
        text += "<br>" + _rate(share=4, total=3, among="with both on offer")
    # Single precision halves a page, and holds counts below 2**24 exactly.
    dtype = np.float32 if totals.max(initial=0) < 2**24 else np.float64
    stacked = np.stack(details, axis=-1).astype(dtype)
    return {"customdata": stacked, "hovertemplate": text + _as_drawn(view) + _END}


def _of_diagonal(view: View) -> dict[str, Any]:
    """Return the tooltips of right answers, whose two rates are the same."""
    texts = np.full(view.values.shape, "", object)
    totals = view.run.true_totals[view.positions]
    for i in np.flatnonzero(totals):
        right, total = view.counts[i, i], totals[i]
        texts[i, i] = html.escape(
            f"{percent(right / total)}: {right:,} of the {total:,}"
        )
    text = _NAMES + "%{hovertext} queries of the true class" + _as_drawn(view)
    return {"hovertext": texts.tolist(), "hovertemplate": text + _END}


def _as_drawn(view: View) -> str:
    """Return a line for the colour's value, where it is not one of the rates."""
    return f"<br>%{{z:.3~p}} as a {view.quantity}" if view.by in ("pred", "all") else ""


def _no_data(view: View) -> str:
    """Return the tooltip of a grey cell."""
    cause = "the true class had no queries"
    if view.never_met is not None:
        cause = "never met: no query had both on offer"
    if view.by == "pred":
        cause += ",<br>or the other was never predicted"
    return _NAMES + cause + _END


def _about_extra(view: View) -> str:
    """Return the tooltip of "other" and of "no answer", which are not pairs."""
    value = f"%{{z:.3~p}} as a {view.quantity}" if view.by else "%{z:,d} queries"
    if view.by in ("true", "pair"):
        value = "%{z:.3~p} of its queries"
    if OTHER in view.extra_columns:
        value += "<br>“other” is all classes outside this heatmap"
    return f"true: %{{y}}<br>%{{x}}: {value}{_END}"


def _rate(share: int, total: int, among: str) -> str:
    """Word a rate, given where its share and its total stand among a cell's details."""
    return (
        f"%{{customdata[{share}]:.3~p}}: %{{customdata[0]:,d}} of the "
        f"%{{customdata[{total}]:,d}} queries {among}"
    )
