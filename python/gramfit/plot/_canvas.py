"""What every figure shares: axes, literal labels, and points that stay readable in bulk."""

import math
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

#: Text properties under which "$" and "_" stand for themselves.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
#: The style of a line that marks a value to compare with.
GUIDE: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 1}
MAX_PANELS = 36


def axes(ax: Axes | None) -> Axes:
    return pyplot.figure(layout="constrained").add_subplot() if ax is None else ax


def panels(fig: Figure | None, count: int, what: str) -> tuple[Figure, list[Axes]]:
    """A nearly square grid of `count` axes. A new figure is sized to hold them."""
    if not 1 <= count <= MAX_PANELS:
        raise ValueError(
            f"this figure has a panel for each of 1 to {MAX_PANELS} {what}, not {count}"
        )
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    if fig is None:
        fig = pyplot.figure(figsize=(1 + 3.6 * columns, 1 + 2.6 * rows), layout="constrained")
    return fig, [fig.add_subplot(rows, columns, i + 1) for i in range(count)]


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)


def points(ax: Axes, x: Any, y: Any, color: str = "C0") -> Line2D:
    """More points are smaller and fainter, so that their density shows."""
    crowding = max(len(x) / 300, 1)
    size, alpha = max(4.5 / crowding**0.25, 1.2), max(0.8 / crowding**0.3, 0.05)
    style: dict[str, Any] = {"markersize": size, "markeredgewidth": 0, "alpha": alpha}
    return ax.plot(x, y, "o", color=color, rasterized=len(x) > 5000, **style)[0]


def legend(ax: Axes, entries: list[tuple[str, Any]]) -> None:
    """Labels are set afterwards, as matplotlib hides those that start with an underscore."""
    box = ax.legend([artist for _, artist in entries], [" "] * len(entries), fontsize="small")
    for (label, _), text, handle in zip(entries, box.get_texts(), box.legend_handles, strict=True):
        text.set(text=label, **LITERAL)
        if isinstance(handle, Line2D):
            handle.set(alpha=1, markersize=5)


def tidy_dates(ax: Axes, x: Any) -> None:
    """Keep the ticks of a time axis from overlapping."""
    if np.asarray(x).dtype.kind == "M":
        formatter = ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(formatter)
