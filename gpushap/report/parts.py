"""What a section of the report is made of. All text is plain: the template escapes it."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure

# Text stays text, for the browser to set in any script. A fixed salt makes the page reproducible.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "gpushap", "text.usetex": False}


@dataclass(frozen=True)
class Picture:
    description: str
    source: str  # a data URL
    caption: str = ""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]  # none for a table of names and values
    lines: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()  # the columns that are set flush right
    folded_under: str = ""  # if given, the table is hidden until this is clicked


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    text: str
    wide: Sequence[Picture] = ()
    tiles: Sequence[Picture] = ()  # two to a line
    tables: Sequence[Table] = ()


def draw(
    plot: Callable[..., object], size: tuple[float, float], description: str, caption: str = ""
) -> Picture:
    """Draws without pyplot, so that no window opens and no figure stays behind."""
    svg = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SVG)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(size, layout="constrained")
        plot(ax=figure.subplots())
        figure.savefig(
            svg, format="svg", dpi=150, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return Picture(
        description, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode(), caption
    )
