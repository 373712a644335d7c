"""The models that tests/models keeps. `python stored_models.py FOLDER` stores them anew.

Run it into a new folder for each new format version. What is stored is never rewritten. The folders
v1-0.1.0 and v1-0.2.0 were written by those releases, and v1 has earlier files of both.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import cartcore

STORE = Path(__file__).parents[1] / "models"
FOREST = {"n_estimators": 2, "max_depth": 2, "random_state": 0}
BAGGED = FOREST | {"oob_score": True, "max_samples": 15}
PARAMETERS = {
    "DecisionTreeClassifier": {"max_depth": 3, "class_weight": {"low": 2}},
    "DecisionTreeRegressor": {"max_depth": 2},
    "ModelTreeRegressor": {"max_depth": 1, "min_samples_leaf": 20},
    "ExtraTreeClassifier": {"max_depth": 3, "random_state": 0},
    "ExtraTreeRegressor": {"max_depth": 3, "random_state": 0},
    "RandomForestClassifier": BAGGED | {"class_weight": {"low": 2}},
    "RandomForestRegressor": BAGGED,
    "ExtraTreesClassifier": FOREST,
    "ExtraTreesRegressor": FOREST,
    "QuantileForestRegressor": FOREST,
    "TunedForestClassifier": {"n_estimators": 2, "costs": {("low", "mid"): 3}, "random_state": 0},
    "TunedForestRegressor": {"n_estimators": 2, "criterion": "poisson", "random_state": 0},
}


def shop():
    """A column of every kind. The stored models were fitted on these rows."""
    row = np.arange(60)
    X = pd.DataFrame(
        {
            "price": np.where(row % 11 == 0, np.nan, row * 7 % 13 / 4),
            "town": np.array(["Ayr", "Bath", "Cork", "Derby"])[row % 4],
            "size": pd.Categorical.from_codes(row % 3, ["S", "M", "L"], ordered=True),
            "member": row % 5 < 2,
            "day": pd.to_datetime(row * 17 % 60, unit="D", utc=True),
            "wait": pd.to_timedelta(row % 7, unit="min"),
        }
    )
    return X, 4.0 * (row % 2) + 2 * (row % 3 > 0) + (row * 17 % 60 > 25) + row * 7 % 13 / 8


def grades(y):
    return np.array(["low", "mid", "high"])[(y // 3).astype(int)]


def store(folder):
    """Each kind that this cartcore has, after it has predicted and so filled its caches."""
    X, y = shop()
    kinds = [kind for kind in PARAMETERS if hasattr(cartcore, kind)]
    models = {kind: getattr(cartcore, kind)(**PARAMETERS[kind]) for kind in kinds}
    models["PrunedTreeCV"] = cartcore.PrunedTreeCV(cartcore.DecisionTreeRegressor(max_depth=4), 3)
    predictions = {}
    folder.mkdir()
    for kind, model in models.items():
        model.fit(X, grades(y) if "Classifier" in kind else y)
        predictions[kind] = model.predict(X).tolist()
        for tree in getattr(model, "estimators_", ()):
            tree.predict(X)
        cartcore.save(model, folder / f"{kind}.cart")
        (folder / f"{kind}.pickle").write_bytes(pickle.dumps(model))
    (folder / "predictions.json").write_text(json.dumps(predictions) + "\n")


if __name__ == "__main__":
    store(Path(sys.argv[1]))
