"""Accuracy against latency, a panel for each data set."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.compare.tables import mean_accuracy

MARKERS = "*P^osDvXh"
COLOURS = ("#d55e00",) * 3 + ("#0072b2", "#009e73", "#56b4e9", "#cc79a7", "#999999", "#000000")


def draw(results: dict[str, dict[str, dict]], entrants: list[str], path: Path) -> None:
    timed = {name: rows for name, rows in results.items() if "latency_us" in rows[entrants[0]]}
    figure = Figure(figsize=(10, 6), layout="constrained")
    *panels, spare = figure.subplots(2, 3, sharex=True).flat
    handles = {}
    for axes, (name, rows) in zip(panels, timed.items(), strict=False):
        _frame(axes, name)
        for entrant, marker, colour in zip(entrants, MARKERS, COLOURS, strict=True):
            if result := rows.get(entrant):
                point = (result["latency_us"], mean_accuracy(result))
                size = 15 if entrant == entrants[0] else 7
                (handles[entrant],) = axes.plot(*point, marker, color=colour, markersize=size)
    spare.axis("off")
    spare.legend(handles.values(), handles.keys(), loc="center", frameon=False)
    figure.supxlabel("Latency from raw window to label, µs (left is better)")
    figure.supylabel("Accuracy on held-out groups, %")
    figure.savefig(path, dpi=100)


def _frame(axes: Axes, title: str) -> None:
    axes.set(title=title, xscale="log", ymargin=0.15, xmargin=0.1)
    axes.tick_params(labelbottom=True)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
