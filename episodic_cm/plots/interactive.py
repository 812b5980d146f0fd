"""The plotly heatmap."""

import html
from typing import Any

import numpy as np

from episodic_cm.core.text import one_line
from episodic_cm.plots.view import FEW_CLASSES, NO_DATA_COLOR, OTHER, View

# As in the static heatmap, zero is white and the rarest error still shows.
_ERROR_COLORS = [[0, "white"], [1e-9, "#fee391"], [0.5, "#ec7014"], [1, "#662506"]]


def draw(view: View) -> Any:
    """Return a plotly figure of a view."""
    try:
        import plotly.graph_objects as go
    except ImportError as error:
        raise ImportError(
            "interactive figures need plotly, the extra 'html': run "
            "`pip install plotly`, or `pip install '.[html]'` in the episodic_cm folder"
        ) from error

    size, names = len(view), _categories(view)
    hover = "true: %{y}<br>predicted: %{x}<br>count: %{customdata[0]:,d}"
    details = [view.counts]
    if view.exposure is not None:
        hover += "<br>exposure: %{customdata[1]:,d}"
        # Some other class is taken to be on offer for all queries of the row.
        details.append(
            np.column_stack(
                [view.exposure] + [view.exposure.diagonal()] * view.has_other
            )
        )
    if view.by is not None:
        hover += f"<br>{view.quantity}: %{{z:.4~r}}"
    cells = {
        "x": names,
        "y": names[:size],
        "customdata": np.stack(details, axis=-1),
        "hovertemplate": hover + "<extra></extra>",
        "hoverongaps": False,
        "zmin": 0,
    }

    figure = go.Figure()
    main = {"colorscale": "Blues", "zmax": view.full_scale, **cells}
    if size <= FEW_CLASSES:
        figure.add_heatmap(z=view.values, colorbar=_colorbar(view.quantity), **main)
    else:
        errors = view.errors
        figure.add_heatmap(
            z=errors,
            zmax=view.error_scale,
            colorscale=_ERROR_COLORS,
            colorbar=_colorbar(f"errors: {view.quantity}", len=0.5, y=0.25),
            **cells,
        )
        figure.add_heatmap(
            z=np.where(np.isnan(errors), view.values, np.nan),
            colorbar=_colorbar(f"correct: {view.quantity}", len=0.5, y=0.75),
            **main,
        )
    line = {"type": "line", "line": {"color": "#444", "width": 1}}
    shapes = []
    for _, start, _ in view.blocks[1:]:
        at = start - 0.5
        shapes.append(
            {**line, "x0": at, "x1": at, "y0": 0, "y1": 1, "yref": "y domain"}
        )
        shapes.append(
            {**line, "y0": at, "y1": at, "x0": 0, "x1": 1, "xref": "x domain"}
        )
    axis = {
        "type": "category",
        "showgrid": False,
        "automargin": True,
        "zeroline": False,
        "ticks": "",
    }
    note = " (grey: no data)" if np.isnan(view.values).any() else ""
    figure.update_layout(
        template="none",
        title=_escape(view.run.protocol) + note,
        xaxis={"title": {"text": "Predicted class", "standoff": 15}, **axis},
        yaxis={
            "title": {"text": "True class", "standoff": 15},
            "autorange": "reversed",
            **axis,
        },
        shapes=shapes,
        modebar_remove=["sendChartToCloud"],  # it would upload unpublished results
        plot_bgcolor=NO_DATA_COLOR,
        height=min(900, 400 + 15 * size),
    )
    return figure


def _categories(view: View) -> list[str]:
    """Return column labels that all differ, or plotly would merge the columns."""
    names = view.run.classes.distinct_names
    labels: dict[str, None] = {}
    for name in [names[i] for i in view.positions] + [OTHER] * view.has_other:
        label = _escape(one_line(name, 80)) or " "
        while label in labels:
            label += "\N{ZERO WIDTH SPACE}"
        labels[label] = None
    return list(labels)


def _escape(text: str) -> str:
    """Keep text from being read as plotly's subset of HTML, or as TeX."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def _colorbar(title: str, **place: float) -> dict[str, Any]:
    return {
        "title": {"text": title.capitalize(), "side": "right"},
        "thickness": 15,
        **place,
    }
