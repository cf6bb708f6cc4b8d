"""Texts with their tokens tinted by their attributions, as HTML."""

import html
import sys
from typing import Any, NamedTuple

import numpy as np

from gpushap.analysis.blocks import Output
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.results.explanation import Explanation
from gpushap.results.handmade import is_shaps
from gpushap.results.texts import TextExplanation
from gpushap.validation import find_name, require_choice
from gpushap_kernels.arrays import Array

_MOST_TEXTS, _DEEPEST_TINT = 1000, 0.7  # at which dark letters can still be read


class Html(str):
    def _repr_html_(self) -> str:
        return str(self)


class _Shown(Html):
    def _ipython_display_(self) -> None:
        """A cell that ends with it does not show it again."""


class _Line(NamedTuple):
    pieces: list[str]
    values: Array
    caption: str


def text(explanation: Any, *, output: Output = None, display: bool = True) -> str:
    """Tints each token by its attribution. Returns HTML with no script, and in a notebook also displays it.

    Each text is shown for `output`, or else for its largest output. A token's tooltip has its value.
    """
    require_choice("display", display, (False, True))
    texts = _texts(explanation)
    if len(texts) > _MOST_TEXTS:
        raise InputError(
            f"at most {_MOST_TEXTS:,} texts are shown, not {len(texts):,}: pass explanation[:20]"
        )
    lines = [_line(each, output) for each in texts]
    top = max((float(np.abs(line.values).max(initial=0)) for line in lines), default=0) or 1
    key = f"{_span('raises', 1, 1)} or {_span('lowers', -1, 1)} the output"
    page = "".join(
        f'<p style="margin:1em 0 0;font-size:85%;color:{style.MUTED}">{html.escape(line.caption)}</p>'
        '<p dir="auto" style="margin:0;line-height:1.7;white-space:pre-wrap">'
        + "".join(
            _span(piece, value, top, True) for piece, value in zip(line.pieces, line.values, strict=True)
        )
        + "</p>"
        for line in lines
    )
    page = (
        f'<div style="font-family:sans-serif;color:{style.INK};background:white;padding:0.5em">'
        f'<p style="margin:0;font-size:85%">A token {key}. '
        f"The deepest tint is {wording.number(top)}.</p>{page}</div>"
    )
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not display or not hasattr(shell, "kernel"):
        return Html(page)
    sys.modules["IPython"].display.display(Html(page))
    return _Shown(page)


def _texts(explanation: Any) -> list[Any]:
    if isinstance(explanation, TextExplanation):
        return list(explanation)
    if not (isinstance(explanation, Explanation) or is_shaps(explanation)) or explanation.data is None:
        raise InputError(f"expected the explanation of texts, not a {type(explanation).__name__}")
    is_single = not len(explanation.data) or isinstance(explanation.data[0], str)
    texts = [explanation] if is_single else [explanation[row] for row in range(len(explanation.data))]
    if not all(
        np.ndim(each.data) == 1 and all(isinstance(piece, str) for piece in each.data) for each in texts
    ):
        raise InputError("this explanation's features are not tokens: explain texts with maskers.Text")
    return texts


def _line(e: Any, output: Output) -> _Line:
    base = np.ravel(e.base_values).astype(np.float64)
    values = np.asarray(e.values, np.float64).reshape(len(e.data), len(base))
    omitted = e.omitted if isinstance(e, Explanation) and e.omitted is not None else 0
    ends, names = base + values.sum(axis=0) + omitted, e.output_names
    labels = [str(name) for name in np.ravel(range(len(base)) if names is None else names)]
    chosen = int(np.argmax(ends)) if output is None else find_name(output, labels, "output")
    step = float(np.abs(values).max(initial=0))
    caption = [] if names is None and len(base) == 1 else [f"output {labels[chosen]}"]
    if np.isfinite(ends[chosen]):
        start, end = (wording.level(value[chosen], step) for value in (base, ends))
        caption.append(f"base value {start}, prediction {end}")
    return _Line(list(map(str, e.data)), values[:, chosen], ": ".join(caption))


def _span(piece: str, value: float, top: float, has_tooltip: bool = False) -> str:
    tint = f"{style.RAISES if value > 0 else style.LOWERS}{round(255 * _DEEPEST_TINT * abs(value) / top):02X}"
    tooltip = f' title="{wording.number(value, signed=True)}"' if has_tooltip else ""
    return f'<span style="background:{tint}"{tooltip}>{html.escape(piece)}</span>'


text_plot = text
