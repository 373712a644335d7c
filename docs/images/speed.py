"""Draw speed.png from `python bench dense --json dense.json`: pass that file's path."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

NAMES = {
    "scikit-learn": "scikit-learn",
    "xgboost": "XGBoost, exact",
    "ydf": "YDF",
    "lightgbm": "LightGBM, approximate",
    "cartcore auto": "cartcore",
}

timings = json.loads(Path(sys.argv[1]).read_text())["timings"]
figure, panels = plt.subplots(
    1, 2, figsize=(9, 2.6), sharex=True, sharey=True, layout="constrained"
)
for axes, task in zip(panels, ["classification", "regression"], strict=True):
    found = {t["name"]: t["seconds"] for t in timings if t["case"] == f"dense/{task}/depth-8"}
    seconds = [found[name] for name in NAMES]
    bars = axes.barh([*NAMES.values()], seconds, color=["0.7"] * 4 + ["tab:blue"])
    axes.bar_label(bars, [f"{s:.2g} s" for s in seconds], padding=3)
    axes.set(title=task, xticks=[], ylim=(len(NAMES) - 0.4, -0.6))
    axes.margins(x=0.15)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
figure.suptitle("One tree of depth 8 on 1,000,000 x 28, one thread")
figure.savefig(Path(__file__).with_name("speed.png"), dpi=110)
