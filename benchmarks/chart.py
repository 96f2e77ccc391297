"""The README's chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.race import Score
from benchmarks.tasks import FIRST_EPOCH, OURS, Task

_COLOURS = {OURS: "#1f6fb2", FIRST_EPOCH: "#8fb8dc"}


def draw(results: dict[Task, dict[str, Score]], path: Path) -> None:
    """Two panels in each row, each with a scale of its own."""
    shown = {
        task: {name: score for name, score in scores.items() if "two threads" not in name}
        for task, scores in results.items()
    }
    heights = [len(scores) + 1 for scores in shown.values()]
    ratios = [max(pair) for pair in zip(heights[::2], heights[1::2], strict=True)]
    figure = Figure(figsize=(9, 0.24 * sum(ratios) + 0.8), layout="constrained")
    panels = figure.subplots(len(ratios), 2, height_ratios=ratios)
    for axes, (task, scores) in zip(panels.flat, shown.items(), strict=True):
        names = sorted(scores, key=lambda name: -scores[name].cpu)
        colours = [_COLOURS.get(name, "#b4bac1") for name in names]
        bars = axes.barh(names, [1 / scores[name].cpu for name in names], color=colours)
        axes.bar_label(bars, fmt="%.0f", padding=3)
        axes.set(title=task.name, xticks=[], xmargin=0.2)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
    figure.supxlabel("Images per second of CPU time, from the same JPEG bytes", fontsize="medium")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "imagedata"}):
        figure.savefig(path, metadata={"Date": None})
