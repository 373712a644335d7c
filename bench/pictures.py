"""Results as pictures."""

from pathlib import Path
from typing import Any

from curves import Curve
from results import Ratio

DPI = 110


def new_figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=DPI, layout="constrained")


def draw_ratios(path: Path, ratios: list[Ratio]) -> None:
    ratios = [ratio for ratio in ratios if ratio.value > 0]  # the axis is logarithmic
    figure = new_figure(12, 1.2 + 0.25 * len(ratios))
    axes = figure.subplots()
    axes.use_sticky_edges = False
    places = range(len(ratios))
    bars = axes.barh(places, [r.value - 1 for r in ratios], left=1)
    axes.bar_label(bars, [f"{ratio.value:.3g}" for ratio in ratios], padding=3, fontsize=8)
    names = [f"{ratio.case}   {ratio.label}" for ratio in ratios]
    axes.set_yticks(places, names, fontsize=8, parse_math=False)
    axes.set(xlabel="ratio", xscale="log", ylim=(len(ratios), -1))
    figure.savefig(path)


def draw_curves(path: Path, curves: list[Curve]) -> None:
    """A row of panels for each step that was timed, and a column for each axis."""
    steps, names, contenders = (
        list(dict.fromkeys(getattr(curve, part) for curve in curves))
        for part in ("step", "axis", "contender")
    )
    figure = new_figure(4.2 * len(names), 4.6 * len(steps))
    panels = figure.subplots(len(steps), len(names), sharey="row", squeeze=False)
    for curve in curves:
        axes = panels[steps.index(curve.step), names.index(curve.axis)]
        colour = f"C{contenders.index(curve.contender)}"
        label = f"{curve.contender}: {curve.exponent:.2f}"
        axes.loglog(curve.sizes, curve.seconds, "o-", color=colour, label=label)
        axes.set_title(f"{curve.step}\n{curve.held}", fontsize=10)
        axes.set_xlabel(curve.axis)
        axes.set_xticks(curve.sizes, [f"{size:,}" for size in curve.sizes])
        axes.set_xticks([], minor=True)
        axes.grid(color="0.9")
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18)}
        axes.legend(title="fitted exponent", ncols=2, fontsize=8, frameon=False, **below)
    for axes in panels[:, 0]:
        axes.set_ylabel("seconds")
    figure.savefig(path)


def draw_speed(path: Path, title: str, seconds: dict[str, dict[str, float]]) -> None:
    """A panel for each task, and a bar for each library that is as long as its speed."""
    libraries = list(dict.fromkeys(name for times in seconds.values() for name in times))
    n_rows = (len(seconds) + 1) // 2
    figure = new_figure(9, 0.8 + n_rows * (0.5 + 0.28 * len(libraries)))
    first = None
    for place, (task, times) in enumerate(seconds.items(), 1):
        axes = figure.add_subplot(n_rows, 2, place, sharex=first)
        first = first or axes
        colours = ["tab:blue" if name == "cartcore" else "0.7" for name in times]
        bars = axes.barh(list(times), [1 / time for time in times.values()], color=colours)
        axes.bar_label(bars, [f"{digits(time)} s" for time in times.values()], padding=3)
        axes.set(title=task, xticks=[], ylim=(len(times) - 0.4, -0.6))
        axes.margins(x=0.2)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(title)
    figure.supxlabel("A longer bar is faster. Each is labelled with the time of one fit.", size=10)
    figure.savefig(path)


def draw_accuracy(
    path: Path, title: str, skills: dict[str, float], seconds: dict[str, float]
) -> None:
    """A point for each model, at its time and its skill. cartcore's are in colour."""
    figure = new_figure(10, 5)
    axes = figure.subplots()
    for model, skill in skills.items():
        colour = "tab:blue" if model.startswith(("PrunedTree", "TunedForest")) else "0.4"
        axes.plot(seconds[model], skill, "o", color=colour, markersize=8)
        label = f"{model}\n{skill:.1f}% in {digits(seconds[model])} s"
        beside = {"xytext": (8, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(label, (seconds[model], skill), color=colour, size=9, **beside)
    axes.set(xlabel="seconds for one fit, on one thread", ylabel="held-out skill in percent")
    axes.set(xscale="log", xlim=(min(seconds.values()) / 1.5, max(seconds.values()) * 4))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    figure.savefig(path)


def digits(value: float) -> str:
    """Three significant digits, with no exponent at the sizes that are met here."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
