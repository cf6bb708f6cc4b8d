"""The options that every plot takes besides its own, under the names that shap's plots give them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import is_color_like
from matplotlib.ticker import FuncFormatter

from gpushap.errors import FROM_SHAP, InputError
from gpushap.models.link import Link
from gpushap.plots import style
from gpushap.results.explanation import as_explanation
from gpushap.results.handmade import is_shaps
from gpushap.validation import require_choice

Drawn = TypeVar("Drawn")
_ALIASES = {"s": "dot_size", "use_log_scale": "log_scale", "figsize": "plot_size", "plot_color": "cmap"}


def plot(
    shows: bool = False, value_axis: str = "x"
) -> Callable[[Callable[..., Drawn]], Callable[..., Drawn]]:
    """Adds `show`, with that default, and the options in `_FINISHES`. It converts shap's results."""

    def decorate(draw: Callable[..., Drawn]) -> Callable[..., Drawn]:
        own = list(inspect.signature(draw).parameters)

        @functools.wraps(draw)
        def finished(*arguments: Any, show: bool = shows, **options: Any) -> Drawn:
            require_choice("show", show, (False, True))
            if "shap_values" in options and "shap_values" not in own:
                options[own[0]] = options.pop("shap_values")
            extra = {_ALIASES.get(name, name): options.pop(name) for name in list(options) if name not in own}
            for name in extra.keys() - _FINISHES.keys():
                raise InputError(
                    f"{draw.__name__} has no option {name!r}. If it is one of shap's, {FROM_SHAP}"
                )
            drawn = draw(*map(_ours, arguments), **{name: _ours(value) for name, value in options.items()})
            for ax in np.ravel(drawn):  # type: ignore[call-overload]
                for name, value in extra.items():
                    if value is not None:
                        _FINISHES[name](ax, value, vars(ax).get("value_axis", value_axis))
                vars(ax).setdefault("value_axis", value_axis)
            if show:
                from matplotlib import pyplot

                pyplot.show()
            return drawn

        return finished

    return decorate


def _ours(value: Any) -> Any:
    return as_explanation(value) if is_shaps(value) and getattr(value.data, "ndim", 0) <= 2 else value


def _marks(ax: Axes) -> list[Any]:
    return [
        *ax.collections,
        *(bar for bars in ax.containers for bar in getattr(bars, "patches", ())),
        *ax.images,
    ]


def _colour_map(ax: Axes, colours: Any, _: str) -> None:
    for mark in _marks(ax):
        if hasattr(mark, "set_cmap"):
            mark.set_cmap(colormaps.get_cmap(colours).with_extremes(bad=style.MISSING))
    if bar := vars(ax).get("colour_bar"):
        labels = bar.ax.yaxis.get_major_formatter()  # which a new map would reset
        bar.mappable.set_cmap(colours)
        bar.ax.yaxis.set_major_formatter(labels)


def _colour(ax: Axes, colour: Any, axis: str) -> None:
    """One for all the marks, or a colour map."""
    if not is_color_like(colour):
        return _colour_map(ax, colour, axis)
    for mark in _marks(ax):
        if hasattr(mark, "set_array"):
            mark.set_array(None)
        mark.set_color(colour)
    return _colour_bar(ax, False, axis)


def _colour_bar(ax: Axes, is_wanted: bool, _: str) -> None:
    if not is_wanted and (bar := vars(ax).pop("colour_bar", None)):
        bar.ax.remove()


def _colour_bar_label(ax: Axes, text: str, _: str) -> None:
    if bar := vars(ax).get("colour_bar"):
        bar.set_label(text, parse_math=False)


def _size(ax: Axes, size: Any, _: str) -> None:
    """Inches, or the height of each feature's line."""
    figure: Any = ax.figure
    if np.ndim(size):
        figure.set_size_inches(*size)
    elif size != "auto":
        figure.set_figheight(1.5 + size * len(ax.get_yticks()))


def _limit(axis: str, end: int) -> Callable[[Axes, Any, str], None]:
    def limit(ax: Axes, value: Any, _: str) -> None:
        if isinstance(value, str) and value.startswith("percentile("):
            dots = np.concatenate(
                [
                    np.asarray(each.get_offsets())
                    for each in ax.collections
                    if isinstance(each, PathCollection)
                ]
            )
            value = np.nanpercentile(dots[:, "xy".index(axis)], float(value[11:-1]))
        ends = list(getattr(ax, f"get_{axis}lim")())
        ends[end] = float(getattr(value, "values", value))
        ax.set(**{f"{axis}lim": ends})

    return limit


def _link(ax: Axes, link: Any, axis: str) -> None:
    """The attributions add up in log-odds, so those keep their axis, and probabilities get a second."""
    require_choice("link", link := getattr(link, "__name__", link), ("identity", "logit"))
    if link == "logit":
        is_on_top = ax.xaxis.get_label_position() == "top"
        second = (
            ax.secondary_xaxis("bottom" if is_on_top else "top").xaxis
            if axis == "x"
            else ax.secondary_yaxis("right").yaxis
        )
        second.set_major_formatter(FuncFormatter(lambda x, _: f"{Link('logistic')(x):.3g}"))
        style.label(second, "probability")


def _axis_colour(ax: Axes, colour: Any, _: str) -> None:
    ax.tick_params(colors=colour)
    ax.spines[:].set_color(colour)


def _rotate_captions(ax: Axes, angle: float, _: str) -> None:
    for text in ax.texts:
        if text.get_verticalalignment() == "top":
            text.set_rotation(angle)


def _each(
    kinds: Any, method: str, wrap: Callable[[Any], Any] = lambda value: value
) -> Callable[[Axes, Any, str], Any]:
    return lambda ax, value, _: [
        getattr(mark, method)(wrap(value)) for mark in _marks(ax) if isinstance(mark, kinds)
    ]


_FINISHES: dict[str, Callable[[Axes, Any, str], Any]] = {
    "title": lambda ax, text, _: ax.set_title(text, loc="left", parse_math=False),
    "ylabel": lambda ax, text, _: style.label(ax.yaxis, text),
    "alpha": _each(object, "set_alpha"),
    "dot_size": _each(PathCollection, "set_sizes", np.atleast_1d),
    "color": _colour,
    "cmap": _colour_map,
    "color_bar": _colour_bar,
    "color_bar_label": _colour_bar_label,
    "axis_color": _axis_colour,
    "plot_size": _size,
    "plot_width": lambda ax, inches, _: ax.figure.set_figwidth(inches),  # type: ignore[union-attr]
    "log_scale": lambda ax, is_log, axis: is_log and ax.set(**{f"{axis}scale": "symlog"}),
    "xlim": lambda ax, ends, _: ax.set_xlim(*ends),
    **{f"{axis}{name}": _limit(axis, end) for axis in "xy" for end, name in enumerate(("min", "max"))},
    "link": _link,
    "text_rotation": _rotate_captions,
}
