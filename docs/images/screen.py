"""Draw screen.png: the gain of every cut of two features, and what the screen keeps of them."""

from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cartcore

N_ROWS, N_BINS = 4096, 32

rng = np.random.default_rng(3)
X = rng.normal(size=(N_ROWS, 2))
y = X[:, 0] + 0.6 * X[:, 1] + rng.normal(size=N_ROWS)
loss, size = y.var() * N_ROWS, N_ROWS // N_BINS
edges = np.arange(N_BINS + 1) * size


def gains_and_bounds(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gain after each row, and each bin's upper bound by the two rules of search.md."""
    losses = cartcore.split_profile(x, y, criterion="squared_error")[1]
    gains = np.r_[0, loss - losses, 0]
    ordered = y[np.argsort(x)]

    def error(rows: np.ndarray) -> float:
        return rows.var() * len(rows) if len(rows) else 0.0

    bounds = []
    for start, stop in pairwise(edges):
        bound = loss - error(ordered[:start]) - error(ordered[stop:])
        if start > 0 and stop < N_ROWS:
            stray, ends = np.sqrt(size * error(ordered[start:stop])) / 2, np.array([start, stop])
            roots = np.sqrt(gains[ends]) + stray * np.sqrt(1 / ends + 1 / (N_ROWS - ends))
            bound = min(bound, roots.max() ** 2)
        bounds.append(bound)
    return gains / loss, np.array(bounds) / loss


profiles = [gains_and_bounds(x) for x in X.T]
best = max(gains[edges].max() for gains, _ in profiles)
figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
for feature, (ax, (gains, bounds)) in enumerate(zip(panels, profiles, strict=True)):
    for shown, colour, label in (
        (bounds < best, "#dddddd", "bound of a bin ruled out"),
        (bounds >= best, "#e69f00", "bound of a candidate"),
    ):
        ax.bar(edges[:-1][shown], bounds[shown], size, align="edge", color=colour, label=label)
    ax.plot(gains, color="#0072b2", linewidth=1, label="gain of each cut")
    ax.axhline(best, color="black", linewidth=0.8, linestyle="--", label="best edge between bins")
    ax.set(title=f"feature {feature}", xlabel="rows left of the cut")
panels[0].set_ylabel("gain / loss of the node")
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
