"""Charts as inline SVG, drawn by matplotlib, which is imported only when one is drawn.

The same figures always give the same bytes, whatever the user's own matplotlib settings are.
"""

import io
import math
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal
from xml.etree import ElementTree

import numpy as np
from markupsafe import Markup

from audits.report.rendering import name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Point = tuple[float, float]
# The hues are Okabe and Ito's, as in the style sheet.
_INK, _QUIET, _RULE, _BLUE, _RED = "#1b2530", "#535f6b", "#d9dee3", "#0072b2", "#d55e00"
_STYLES: dict[str, dict[str, Any]] = {
    "real": {"color": _BLUE, "linewidth": 0.8},
    "synthetic": {"color": _RED, "linewidth": 2},
    "limit": {"color": _INK},
    "guide": {"color": _INK, "linewidth": 1.1, "linestyle": "--"},
    "first": {"color": _BLUE, "marker": "o"},
    "second": {"color": _RED, "marker": "s"},
    "third": {"color": "#009e73", "marker": "^"},
    "fourth": {"color": "#cc79a7", "marker": "D"},
    "fifth": {"color": "#e69f00", "marker": "v"},
    "sixth": {"color": "#56b4e9", "marker": ">"},
}
MARKED_STYLES = tuple(style for style, look in _STYLES.items() if "marker" in look)
_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "dpsynth",  # or else identifiers are random
    "text.parse_math": False,
    "font.family": "DejaVu Sans",  # it comes with matplotlib, so measures alike everywhere
    "font.size": 11,
    "lines.markersize": 5,
    "lines.solid_capstyle": "butt",
    "grid.color": _RULE,
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), _QUIET),
    **dict.fromkeys(("xtick.bottom", "ytick.left"), False),
}
_NEEDLESS = re.compile(
    r'(?<=<g) id="[^"]*"'  # every chart on a page would repeat the same
    r"|font-family: 'DejaVu Sans'; "  # the page has its own
    r'| transform="rotate\(-0 [^"<]*"(?=>)'
)
_DRAWING = threading.Lock()  # matplotlib's settings are shared by all threads
_FIRST_DAY, _LAST_DAY = -62_135_510_400, 253_402_214_400  # that it can draw, in seconds since 1970


@dataclass(frozen=True)
class Series:
    """One line of a chart."""

    label: str
    points: Sequence[Point]
    style: str
    """`real` is filled below and `limit` above. `synthetic` and `guide` are plain lines, and the
    `MARKED_STYLES` have a marker each, so that none is told by colour alone."""
    faint_below: float = -math.inf
    """The x under which the line is too uncertain to be drawn in full."""


def _short(value: float) -> str:
    units = (1e9, "bn"), (1e6, "M"), (1e3, "k")
    fits = (unit for unit in units if 1e4 <= abs(value) < 1e12 and value % (unit[0] / 2) == 0)
    size, suffix = next(((s, u) for s, u in fits if abs(value) >= s), (1, ""))
    return f"{value / size:z.12g}{suffix}".replace("-", "−")


@dataclass(frozen=True)
class Axis:
    """The range of an axis, and how it is marked. A `time` is in seconds since 1970."""

    low: float
    high: float
    title: str = ""
    label: Callable[[float], str] = _short
    kind: Literal["linear", "whole", "log", "time"] = "linear"
    most_ticks: int = 5


def steps(edges: Sequence[float], heights: Sequence[float]) -> list[Point]:
    """The outline of a histogram, or of a running total."""
    return [(x, height) for at, height in enumerate(heights) for x in edges[at : at + 2]]


def line_chart(series: Sequence[Series], x: Axis, y: Axis, description: str, size: Point) -> Markup:
    """Draw lines on two axes. Choose a `size` near that in pixels at which it will show."""
    left, bottom = 42 + 20 * bool(y.title), 20 + 16 * bool(x.title or x.kind == "time")
    with _axes(size, (left, bottom, 18, 8)) as axes:
        axes.spines[["left", "top", "right"]].set_visible(False)
        _mark(axes, "x", x)
        _mark(axes, "y", y)
        for at, one in enumerate(series):
            across, up = np.transpose(one.points)
            across = _moments(across) if x.kind == "time" else across
            look, gap = _STYLES[one.style], max(len(up) // 5, 1)
            if edge := {"real": (y.low, 0.25), "limit": (y.high, 0.1)}.get(one.style):
                outline = np.r_[across[:1], across, across[-1:]], np.r_[edge[0], up, edge[0]]
                axes.fill(*outline, facecolor=look["color"], alpha=edge[1])
            if faint := sum(first < one.faint_below for first, _ in one.points):
                axes.plot(across[: faint + 1], up[: faint + 1], ":", color=look["color"], lw=1.1)
            # Markers are staggered, so that lines which coincide still show theirs.
            axes.plot(across[faint:], up[faint:], markevery=(at * gap // 5 % gap, gap), **look)
        return _inline(axes, description)


def heat_map(
    matrix: Sequence[Sequence[float]], names: Sequence[str], description: str, width: float
) -> Markup:
    """Draw values from −1 to 1, off the diagonal. Negative ones carry a minus besides a colour."""
    values, count = np.where(np.eye(len(names)), 0, matrix), len(names)
    side = min(width - 132, 36 * count)
    with _axes((width, side + 20), (130, 2, width - 130 - side, 18)) as axes:
        _shade(axes, values, (-0.5, count - 0.5, count - 0.5, -0.5))
        axes.plot([-0.5, count - 0.5], [-0.5, count - 0.5], color=_RULE)
        rows, columns = np.nonzero(values <= -0.05)
        dashes = np.add.outer(columns, [-0.2, 0.2, np.nan]).ravel()
        axes.plot(dashes, rows.repeat(3), color=_INK, linewidth=1.2)
        # Rows are named and numbered, and columns carry the same numbers. Ticks would be slower.
        look: dict[str, Any] = {"size": 9.5, "color": _QUIET}
        margin = -0.5 - 4 * count / side
        for at, label in enumerate(names):
            numbered = f"{name(label, 17)}\u200e\u2002{at + 1}"
            axes.text(at, margin, str(at + 1), ha="center", **look)
            axes.text(margin, at, numbered, ha="right", va="center", **look)
        return _inline(axes, description)


def heat_key() -> Markup:
    """Draw the scale of a heat map's colours."""
    with _axes((260, 32), (12, 18, 12, 2)) as axes:
        _shade(axes, np.linspace(-1, 1, 21)[None], (-1.05, 1.05, 0, 1))
        axes.set_xticks(np.linspace(-1, 1, 5))
        return _inline(axes, "The scale of colours, from −1 to 1")


@contextmanager
def _axes(size: Point, margins: tuple[float, float, float, float]) -> Iterator["Axes"]:
    """New axes under our settings, with margins at the left, bottom, right and top."""
    _import_matplotlib()
    import matplotlib
    from matplotlib.figure import Figure

    (width, height), (left, bottom, right, top) = size, margins
    box = left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with _DRAWING, matplotlib.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure((width / 72, height / 72), frameon=False).add_axes(box)


def _import_matplotlib() -> None:
    """A notebook names its backend to the commands that it runs, whose import fails without it."""
    if "matplotlib" not in sys.modules and (backend := os.environ.pop("MPLBACKEND", "")):
        try:
            import matplotlib
        finally:
            os.environ["MPLBACKEND"] = backend
        with suppress(ValueError):
            matplotlib.rcParams["backend"] = backend


def _mark(axes: "Axes", which: str, axis: Axis) -> None:
    from matplotlib import dates, ticker

    marks, label = getattr(axes, f"{which}axis"), axis.label
    limits: Any = axis.low, axis.high if axis.high > axis.low else axis.low + max(1, abs(axis.low))
    if axis.kind == "time":
        marks.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        marks.set_major_formatter(dates.ConciseDateFormatter(locator))
        ends = np.clip([axis.low, axis.high], _FIRST_DAY + 2, _LAST_DAY - 2)
        limits = _moments(ends + np.array([-2, 2]))  # room for two marks a second apart
    elif axis.kind == "log":
        axes.set(**{f"{which}scale": "log"})
        marks.set_minor_locator(ticker.NullLocator())
    else:
        whole = axis.kind == "whole"
        marks.set_major_locator(
            ticker.MaxNLocator(axis.most_ticks, steps=[1, 2, 5], integer=whole, min_n_ticks=1)
        )
    if axis.kind != "time":
        marks.set_major_formatter(lambda value, _: label(value))
    axes.set(**{f"{which}lim": limits, f"{which}label": axis.title}, axisbelow=True)
    marks.grid(True, clip_on=False)


def _moments(seconds: Any) -> Any:
    return (np.clip(seconds, _FIRST_DAY, _LAST_DAY) * 1000).astype("datetime64[ms]")


def _shade(axes: "Axes", values: Any, extent: tuple[float, float, float, float]) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    hues = LinearSegmentedColormap.from_list("", [_RED, "white", _BLUE], 21)
    axes.imshow(values, hues, vmin=-1, vmax=1, extent=extent, aspect="auto", interpolation="none")
    axes.set(xticks=[], yticks=[], autoscale_on=False)


def _inline(axes: "Axes", description: str) -> Markup:
    """The figure as an element that scales to what holds it, less what only a file needs."""
    written = io.StringIO()
    axes.figure.figure.savefig(written, format="svg", metadata={"Date": None})
    root = ElementTree.fromstring(_NEEDLESS.sub("", written.getvalue()))
    root.remove(root[0])  # the metadata
    about = {"class": "chart", "role": "img", "aria-label": description}
    root.attrib = {"viewBox": root.attrib["viewBox"]} | about
    for element in root.iter():
        # HTML knows SVG's names without their namespaces.
        element.tag, element.tail = element.tag.rpartition("}")[2], None
        element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
        element.text = element.text if element.tag in ("text", "style") else None
        for key in {"d", "x", "y"} & element.attrib.keys():  # a tenth of a pixel is enough
            element.set(key, " ".join(re.sub(r"(\.\d)\d+", r"\1", element.attrib[key]).split()))
    return Markup(ElementTree.tostring(root, "unicode"))
