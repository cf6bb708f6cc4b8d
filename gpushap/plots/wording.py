"""Names and numbers as text that fits a plot."""

import math
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

_WORD = re.compile(r"[A-Z]?[^\W_A-Z]+[\W_]*|[A-Z]+(?![a-z])[\W_]*|[\W_]+")  # with the punctuation after it


def short(text: object, width: int = 36) -> str:
    """Text on one line. If it is too long, it loses its middle."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    if len(line) <= width:
        return line
    tail = (width - 1) // 2
    return f"{line[: width - 1 - tail]}…{line[len(line) - tail :]}"


def short_names(names: Iterable[object], width: int = 36, chosen: Iterable[int] | None = None) -> list[str]:
    """The `chosen` names, or all. A long one loses the words that most of the others share.

    Any that would still look alike are followed by their position among the names.
    """
    whole = [str(name) for name in names]
    places = range(len(whole)) if chosen is None else list(chosen)
    too_long = any(len(whole[j]) > width for j in places)
    uses = Counter(word for name in whole for word in set(_WORD.findall(name))) if too_long else {}
    texts = [short(_abridged(whole[j], width, uses), width) for j in places]
    alike = Counter(texts)
    return [f"{text} [{j}]" if alike[text] > 1 else text for j, text in zip(places, texts, strict=True)]


def _abridged(name: str, width: int, uses: Mapping[str, int]) -> str:
    if not width < len(name) <= 500:
        return name
    words = _WORD.findall(name)
    order = sorted(range(len(words)), key=lambda k: (-uses[words[k]], k == 0, abs(k - len(words) / 2)))
    for k in order[:-1]:
        words[k] = "…"
        name = re.sub(r"[ _]*…+", "…", "".join(words))
        if len(name) <= width:
            break
    return name


def number(value: float, *, signed: bool = False, scale: float | None = None) -> str:
    """Three significant digits of `scale`, which is the value itself unless given."""
    size = float(f"{abs(value if scale is None else scale):.3g}")  # so that 0.9999 counts as 1
    sign = "+z" if signed else "z"
    if not value or not size or not math.isfinite(size):
        text = f"{value:zg}"
    elif 1e-4 <= size < 1e9:
        text = f"{value:{sign},.{max(2 - math.floor(math.log10(size)), 0)}f}"
    else:
        digits = 2 + min(max(math.floor(math.log10(abs(value) / size)), 0), 12)
        text = f"{value:{sign}.{digits}e}"
    return text.replace("-", "−")


def level(value: float, step: float) -> str:
    """A value with enough digits to show a `step` from it, however far from zero it is."""
    return number(value, scale=min(step, max(abs(value), step / 10)) or None)


def cell_text(value: Any) -> str:
    """A feature's value as it should be read, or "" if it is missing."""
    if pd.isna(value):
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        size = abs(float(value))
        whole = size < 1e15 and (size.is_integer() or size >= 1e4)
        return format(float(value), "z.0f" if whole else ".4g").replace("-", "−")
    return short(value, 20) or '""'


def cohort_name(label: Any) -> str:
    return (
        "missing"
        if np.ndim(label) == 0 and pd.isna(label)
        else f"{label:.15g}"
        if isinstance(label, float)
        else str(label)
    )


def rows_remark(shown: int, total: int) -> str:
    every = "1 row" if total == 1 else f"all {total:,} rows"
    return every if shown == total else f"a random sample of {shown:,} of {total:,} rows"


def features_remark(shown: int, total: int, which: str = "most important") -> str:
    return "" if shown >= total else f"the {shown:,} {which} of {total:,} features"
