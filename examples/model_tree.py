"""Grow, prune, forecast: on a bent line, an equation in each leaf beats a constant."""

import numpy as np

import cartcore

rng = np.random.default_rng(0)


def draw(rows):
    """Two straight pieces that meet at x = 0.3, under noise of 0.1."""
    x = rng.uniform(size=rows)
    y = 3 + x + 11 * np.maximum(x - 0.3, 0)
    return x[:, None], y + rng.normal(scale=0.1, size=rows)


growing, pruning, (X_new, y_new) = draw(200), draw(200), draw(1000)

for name, estimator in {
    "constant leaves": cartcore.DecisionTreeRegressor(),
    "linear leaves": cartcore.ModelTreeRegressor(min_samples_leaf=20),
}.items():
    grown = estimator.fit(*growing)
    pruned = grown.prune_reduced_error(*pruning)
    rmse = np.sqrt(np.mean((pruned.predict(X_new) - y_new) ** 2))
    print(f"{name}: {grown.get_n_leaves()} grown, {pruned.get_n_leaves()} kept, RMSE {rmse:.3f}")

print(cartcore.export_text(pruned))
