"""Draws the figures that the other benchmarks last recorded."""

import os
import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CLICK_BENCHMARKS = ("clicks, ", "click_shapes, ")


def save(figure: "Figure", name: str) -> None:
    """In the build folder, with the same bytes each time."""
    from matplotlib import rc_context

    path = Path(os.environ["PS_BUILD"], name)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pskit"}):
        figure.savefig(path, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    print(f"plot: {path}")


def draw_ratios(axes: "Axes", ratios: dict[str, Any], title: str, rival: str) -> None:
    for row, figures in enumerate(ratios.values()):
        values, middle = figures["ratios"], statistics.median(figures["ratios"])
        reach = [[middle - min(values)], [max(values) - middle]]
        axes.barh(row, middle, xerr=reach, color="#4878a8", capsize=3)
        if figures["target"]:
            axes.plot([figures["target"]] * 2, [row - 0.45, row + 0.45], color="#d04030")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    axes.set(title=title, xlabel=f"Rate over {rival}: median, range, and target in red")


def draw_model(axes: "Axes", model: dict[str, Any]) -> None:
    for servers, efficiencies in model["efficiencies"].items():
        speedups = [n * e for n, e in zip(model["workers"], efficiencies, strict=True)]
        axes.loglog(model["workers"], speedups, "--", base=2, label=f"--servers {servers}")
    axes.loglog(model["workers"], model["workers"], base=2, color="#bbbbbb", label="ideal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.set(title="A model, not measured: sync ResNet56", xlabel="Workers", ylabel="Speed-up")
    axes.legend()


def plot_clicks(ratios: dict[str, Any]) -> None:
    from matplotlib import pyplot

    over_peer, over_baseline = {}, {}
    for name, figures in ratios.items():
        label = name.split(", ", 1)[1].split(", over the ")[0]
        if name.endswith("baseline"):
            over_baseline[label] = figures
        else:
            over_peer[label] = figures
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(12, 4.5), layout="constrained")
    draw_ratios(left, over_peer, "DeepFM on click logs", "the peer's")
    draw_ratios(right, over_baseline, "Other shapes", "the baseline's")
    right.set_visible(bool(over_baseline))
    save(figure, "clicks.svg")


def plot() -> None:
    """Writes performance.svg in the build folder, and clicks.svg for the click benchmarks."""
    from matplotlib import pyplot

    recorded = results()
    ratios = {name: r for name, r in recorded.items() if "ratios" in r}
    clicks = {name: r for name, r in ratios.items() if name.startswith(CLICK_BENCHMARKS)}
    others = {name: r for name, r in ratios.items() if name not in clicks}
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    draw_ratios(left, others, "Measured", "the peer's")
    if "model" in recorded:
        draw_model(right, recorded["model"])
    save(figure, "performance.svg")
    if clicks:
        plot_clicks(clicks)
