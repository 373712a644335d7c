"""Named sets of cases, each as patterns."""

from suites.accuracy import TABLES

STRONG = ["classification", "regression"]
WEAK = ["weak-regression", "rare-events"]
DENSE = [f"dense/{kind}" for kind in STRONG] + [f"dense/{kind}/depth-8" for kind in WEAK]

SELECTIONS = {
    "quick": ["sweep", *DENSE, "predict", "tiny"],
    # All that the README and docs/benchmarks.md show, except the section on large data.
    "published": [
        *DENSE,
        "real",
        *(f"forest-dense/{kind}" for kind in [*STRONG, "rare-events"]),
        *("forest-real", "extra-trees", "forest-awkward"),
        *("forest-warm-start", "forest-sparse", "forest-size"),
        *(f"accuracy/{table}" for table in TABLES),
        *("sparse", "wide", "predict/classification"),
        *("tuned-forest", "quantile-forest"),
        *("random-choices", "kinds/*/small", "calls"),
    ],
    "large": [
        *(f"dense-large/{kind}" for kind in STRONG + WEAK),
        *(f"dense-large/{kind}/4000000" for kind in ("heavy-tails", "repeats-and-gaps")),
        "forest-large/classification/4000000",
        *(f"forest-large/{kind}/400000" for kind in STRONG + WEAK),
        *(f"{suite}/{kind}" for suite in ("mapped-file", "cluster") for kind in STRONG + WEAK),
    ],
    # A wide sample of the engine's work, for comparing two builds.
    "engine": [
        *DENSE,
        *("real", "features/*/large", "sparse", "categories/diamonds", "model-trees/20000x10"),
        *(f"forest-dense/{kind}" for kind in STRONG),
        *("forest-real", "extra-trees"),
    ],
}
