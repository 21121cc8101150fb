"""Draws the ratio of each workload's times as a bar."""

from statistics import geometric_mean, median

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

TICKS = [0.5, 1, 2, 4, 8, 16, 32, 64, 128]


def draw_column(axes: Axes, ratios: dict[str, float], rows: int) -> None:
    colors = ["#2a78b5" if ratio >= 1 else "#c8553d" for ratio in ratios.values()]
    bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colors)
    axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(TICKS[0], 2 * TICKS[-1]), ylim=(rows - 0.3, -0.7))
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(ratios: dict[str, float], path: str) -> None:
    plt.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "chart"})
    items, rows = list(ratios.items()), (len(ratios) + 1) // 2
    figure, columns = plt.subplots(1, 2, figsize=(9, 0.8 + 0.17 * rows), layout="constrained")
    for axes, part in zip(columns, (items[:rows], items[rows:]), strict=True):
        draw_column(axes, dict(part), rows)
    summary = (
        f"The geometric mean is {geometric_mean(ratios.values()):.1f}x, and the median {median(ratios.values()):.1f}x."
    )
    figure.suptitle(f"Speed under JAX, where XLA's CPU backend is 1. {summary}", fontsize=10)
    figure.savefig(path, metadata={"Date": None})
