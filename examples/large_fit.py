"""An exact tree on a large numeric table. Usage: python large_fit.py [ROWS]"""

import sys
import time

import numpy as np

import cartcore

rng = np.random.default_rng(0)


def draw(rows):
    X = rng.standard_normal((rows, 28), dtype=np.float32)
    return X, X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(scale=0.5, size=rows) > 0


X, y = draw(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)

start = time.perf_counter()
model = cartcore.DecisionTreeClassifier(max_depth=8).fit(X, y)
seconds = time.perf_counter() - start

print(f"{len(X):,} rows, {model.get_n_leaves()} leaves, {seconds:.2f} s")
print(f"accuracy on new rows: {model.score(*draw(50_000)):.3f}")
print("columns that matter:", sorted(np.argsort(model.feature_importances_)[-3:].tolist()))
