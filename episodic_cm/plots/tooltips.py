"""What the interactive heatmap says of the cell under the pointer."""

from typing import Any

import numpy as np

from episodic_cm.plots.view import View
from episodic_cm.stats.rates import ratio

_NAMES = "true: %{y}<br>predicted: %{x}<br>"
_END = "<extra></extra>"  # or plotly adds the name of the trace


def of_cells(view: View) -> dict[str, Any]:
    """Return the properties of a trace that give both rates, with denominators."""
    totals = np.broadcast_to(
        view.run.true_totals[view.positions, None], view.counts.shape
    )
    details = [view.counts, totals, ratio(view.counts, totals)]
    text = _NAMES + _rate(2, 1, "of the true class")
    if view.exposure is not None:
        # For the column "other", plotly shows the rate among all queries again.
        exposure = np.column_stack([view.exposure, totals[:, len(view) :]])
        details += [exposure, ratio(view.counts, exposure)]
        text += "<br>" + _rate(4, 3, "with both on offer")
    if view.by in ("pred", "all"):
        text += f"<br>%{{z:.3~p}} as a {view.quantity}"
    # Single precision halves a page, and holds counts below 2**24 exactly.
    dtype = np.float32 if totals.max(initial=0) < 2**24 else np.float64
    stacked = np.stack(details, axis=-1).astype(dtype)
    return {"customdata": stacked, "hovertemplate": text + _END}


def no_data(view: View) -> str:
    """Return the tooltip of a grey cell."""
    cause = "the true class had no queries"
    if view.run.has_episodes:
        cause = "never met: no query had both on offer"
    if view.by == "pred":
        cause += ",<br>or the other was never predicted"
    return _NAMES + cause + _END


def _rate(rate: int, denominator: int, among: str) -> str:
    """Word the details at these places."""
    return (
        f"%{{customdata[{rate}]:.3~p}}: %{{customdata[0]:,d}} of the "
        f"%{{customdata[{denominator}]:,d}} queries {among}"
    )
