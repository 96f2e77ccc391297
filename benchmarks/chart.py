"""The README's chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.race import Score
from benchmarks.tasks import Task


def draw(results: dict[Task, dict[str, Score]], ours: str, path: Path) -> None:
    names = sorted(results[Task.TRAIN], key=lambda name: -results[Task.TRAIN][name].cpu)
    colours = ["#1f6fb2" if name == ours else "#b4bac1" for name in names]
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    panels = figure.subplots(1, len(results), sharex=True, sharey=True)
    for axes, (task, scores) in zip(panels, results.items(), strict=True):
        bars = axes.barh(names, [1 / scores[name].cpu for name in names], color=colours)
        axes.bar_label(bars, fmt="%.0f", padding=3)
        axes.set(title=task.name, xticks=[], xmargin=0.15)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
    figure.supxlabel("Images per second of CPU time, from the same JPEG bytes", fontsize="medium")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "imagedata"}):
        figure.savefig(path, metadata={"Date": None})
