"""Draw screen.png: the gain of every cut of two features, and what the screen keeps of them."""

from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cartcore

N_ROWS, N_BUCKETS = 4096, 32

rng = np.random.default_rng(3)
X = rng.normal(size=(N_ROWS, 2))
y = X[:, 0] + 0.6 * X[:, 1] + rng.normal(size=N_ROWS)
loss, size = y.var() * N_ROWS, N_ROWS // N_BUCKETS
edges = np.arange(N_BUCKETS + 1) * size


def gains_and_ceilings(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gain after each row, and each bucket's ceiling by the two bounds of search.md."""
    losses = cartcore.split_profile(x, y, criterion="squared_error")[1]
    gains = np.r_[0, loss - losses, 0]
    ordered = y[np.argsort(x)]

    def error(rows: np.ndarray) -> float:
        return rows.var() * len(rows) if len(rows) else 0.0

    ceilings = []
    for start, stop in pairwise(edges):
        ceiling = loss - error(ordered[:start]) - error(ordered[stop:])
        if start > 0 and stop < N_ROWS:
            stray, ends = np.sqrt(size * error(ordered[start:stop])) / 2, np.array([start, stop])
            roots = np.sqrt(gains[ends]) + stray * np.sqrt(1 / ends + 1 / (N_ROWS - ends))
            ceiling = min(ceiling, roots.max() ** 2)
        ceilings.append(ceiling)
    return gains / loss, np.array(ceilings) / loss


profiles = [gains_and_ceilings(x) for x in X.T]
best = max(gains[edges].max() for gains, _ in profiles)
figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
for feature, (ax, (gains, ceilings)) in enumerate(zip(panels, profiles, strict=True)):
    for shown, colour, label in (
        (ceilings < best, "#dddddd", "ceiling of a closed bucket"),
        (ceilings >= best, "#e69f00", "ceiling of an open bucket"),
    ):
        ax.bar(edges[:-1][shown], ceilings[shown], size, align="edge", color=colour, label=label)
    ax.plot(gains, color="#0072b2", linewidth=1, label="gain of each cut")
    ax.axhline(best, color="black", linewidth=0.8, linestyle="--", label="best bucket edge")
    ax.set(title=f"feature {feature}", xlabel="rows left of the cut")
panels[0].set_ylabel("gain / loss of the node")
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
