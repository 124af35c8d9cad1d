"""Draw the closing table's ratios."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter


def save_chart(results, path):
    """`results` are (job, ratio to the fastest peer, target)."""
    names, ratios, targets = zip(*reversed(results), strict=True)
    figure = Figure(figsize=(7.5, 0.24 * len(names) + 1), layout="constrained")
    ax = figure.subplots()
    rows = range(len(names))
    ax.hlines(rows, 1, ratios, color="C0", linewidth=2)
    ax.plot(ratios, rows, "o", color="C0", label="measured")
    ax.plot(targets, rows, "|", color="black", markersize=11, markeredgewidth=1.5, label="target")
    ax.axvline(1, color="grey", linewidth=1)
    ax.set(xscale="log", xlabel="the fastest peer's time over gramfit's", ylim=(-1, len(names)))
    ax.set_yticks(rows, names, fontsize=9)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    ax.grid(axis="x", alpha=0.3)
    ax.legend(loc="upper right")
    figure.savefig(path, dpi=100)
