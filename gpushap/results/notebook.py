"""An explanation's summary, for a notebook."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np

from gpushap.runtime.arrays import on_host

if TYPE_CHECKING:
    from gpushap.results.explanation import Explanation

_ROWS, _FEATURES = 100_000, 10


def as_html(e: "Explanation") -> str:
    """For one that has a row axis and a feature axis."""
    step = len(e) // _ROWS + 1
    values = on_host(e.values[::step])
    values = values.sum(axis=2) if e.axes.count("feature") == 2 else values
    if not values.size:
        return ""
    what, is_single = e.operation or "attribution", values[:, 0].size == 1
    shown = values.ravel() if is_single else np.abs(values).mean(axis=(0, *range(2, values.ndim)))
    heading = what if is_single else f"mean |{what}|" + f", of every {step:,}th row" * (step > 1)
    largest, lines = np.abs(shown).max() or 1, []
    for j in np.argsort(-np.abs(shown), kind="stable")[:_FEATURES]:
        bar = f'<div style="height:.7em;width:{12 * abs(shown[j]) / largest:.2f}em;background:#0072b2"></div>'
        lines.append(f"<tr><th>{escape(e.feature_names[j])}</th><td>{shown[j]:.4g}</td><td>{bar}</td></tr>")
    if len(shown) > _FEATURES:
        lines.append(f'<tr><td colspan="3">and {len(shown) - _FEATURES:,} more features</td></tr>')
    return f'<table><tr><th>feature</th><th colspan="2">{escape(heading)}</th></tr>{"".join(lines)}</table>'
