"""What all plots share: colours, axes with units, text that stays text, and saving as SVG."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from codesign.plottext import as_text
from codesign.report.wording import capital, name_of, scale, shortened, unit_of

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#f0e442",
)
GREY, INK = "#b4b9bf", "#1c2430"
PARTS = {
    "matrix": BLUE,
    "accumulator": SKY,
    "vector": ORANGE,
    "scratchpad": PINK,
    "dma": YELLOW,
    "control": INK,
    "dram_interface": GREEN,
    "dram": GREEN,
    "units": RED,
    "leakage": GREY,
}
OTHER_PARTS = (GREY, "#6f4c9b", "#8c6d31", "#6b7480", "#a6d854")  # those that an area model adds
TIME_COLOURS = {"matrix_time": BLUE, "vector_time": ORANGE, "dma_time": GREEN, "wait_time": "#d5d8dc"}
WIDTH = 7.2  # inches: the PDF's line

_LEGEND_LINE, _LEGEND_GAP = 105, 5  # in characters: above a plot, and for an entry's marker and margin
_REPORT_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 8.5,
    "svg.fonttype": "none",  # the viewer sets the text, so it can be searched, and has the viewer's CJK fonts
    "svg.hashsalt": "codesign",
}


def series_style(index: int) -> dict[str, Any]:
    """A colour and a marker; 42 series all differ."""
    return {"color": (BLUE, ORANGE, GREEN, PINK, SKY, RED)[index % 6], "marker": "os^DvPX"[index % 7], "ls": ""}


def prepared(ax: Axes | None, grid: Any = "both") -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(WIDTH, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color="#e8eaed", linewidth=0.7)
    return ax


def measure(axis: Axis, label: str, unit: str, values: Sequence[float] | np.ndarray) -> None:
    """Label an axis whose data is in base units, with ticks in a unit that suits the values."""
    factor, unit = scale(unit, float(np.max(values)) if len(values) else 0)
    as_text([axis.set_label_text(f"{label} ({unit})")])
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value * factor)))
    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5), numticks=12))
        axis.set_minor_formatter(NullFormatter())


def measure_metric(axis: Axis, metric: str, values: Sequence[float] | np.ndarray) -> None:
    measure(axis, shortened(capital(name_of(metric)), 40), unit_of(metric), values)


def _tick(value: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if abs(value) >= size:
            return f"{value / size:.6g}{suffix}"
    return f"{value:,.6g}"


def legend(ax: Axes, beside: bool = False) -> None:
    """Outside the plot, where it hides no data."""
    handles, labels = ax.get_legend_handles_labels()
    if beside:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + (len(labels) > 21)}
    else:
        fits = sum(len(label) + _LEGEND_GAP for label in labels) <= _LEGEND_LINE
        columns = len(labels) if fits else max(1, _LEGEND_LINE // (max(map(len, labels)) + _LEGEND_GAP))
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns}
    place |= {"frameon": False, "handlelength": 1.1, "handletextpad": 0.5, "columnspacing": 1.2, "fontsize": "small"}
    as_text(ax.legend(handles, labels, **place).get_texts())


def series_label(name: str) -> str:
    """Matplotlib leaves a label that starts with an underscore out of the legend."""
    return (" " if name.startswith("_") else "") + shortened(name)


def thinned(points: np.ndarray, cells: int = 80) -> np.ndarray:
    """Of many rows (x, y), one for each cell of a grid finer than a marker. Returns their indices."""
    if len(points) <= 500:
        return np.arange(len(points))
    grid = np.rint((points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300) * (cells, cells // 2))
    return np.unique(grid, axis=0, return_index=True)[1]


def as_svg(draw: Callable[[Figure], object], height: float) -> str:
    """Draw without pyplot and in matplotlib's default style, whatever the caller has set."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_REPORT_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, file = Figure(figsize=(WIDTH, height), layout="constrained"), io.StringIO()
        draw(figure)
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    svg = file.getvalue()
    # Matplotlib lists a dozen fallback fonts on every text, and six decimals on every point.
    svg = re.sub(r"'DejaVu Sans', [^;\"]*?sans-serif", "'DejaVu Sans', Verdana, sans-serif", svg[svg.index("<svg") :])
    return re.sub(r' (d|x|y)="[^"<>]*"(?=[^<>]*>)', lambda found: re.sub(r"(\.\d\d)\d+", r"\1", found[0]), svg)
