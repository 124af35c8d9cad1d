"""The ratios as a picture: a dot for each workload, in a row for each interface."""

from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from .report import ratios_by_interface


def save_chart(results, path):
    ratios = ratios_by_interface(results)
    names = sorted(ratios, key=lambda name: (name == "all", geometric_mean(ratios[name])))
    figure = Figure(figsize=(8, 0.4 * len(names) + 1), layout="constrained")
    ax, rng = figure.subplots(), np.random.default_rng(0)
    for row, name in enumerate(names):
        heights = row + rng.uniform(-0.25, 0.25, len(ratios[name]))
        (dots,) = ax.plot(ratios[name], heights, "C0.", alpha=0.6)
        (mean,) = ax.plot(geometric_mean(ratios[name]), row, "k|", markersize=20, markeredgewidth=2)
    ax.axvline(1, color="C3", linewidth=1)
    ax.set(xscale="log", xlabel="the fastest peer's time over gramfit's")
    ax.set_yticks(range(len(names)), names)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    ax.grid(axis="x", alpha=0.3)
    ax.legend([dots, mean], ["one workload", "geometric mean"], loc="lower right", markerscale=0.6)
    figure.savefig(path, dpi=100)
