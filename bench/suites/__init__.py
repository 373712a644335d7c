"""The suites, in the order that they run. A suite's docstring is its line in --help."""

from session import Suites
from suites import accuracy, drop_in, fitted, growth, large, sweep, tabular, width

SUITES: Suites = {
    "sweep": sweep.sweep,
    "dense": growth.against_peers,
    "best-split": growth.best_split,
    "threads": growth.threads,
    "memory": growth.memory,
    "shuffled": growth.no_signal,
    "shapes": growth.shapes,
    "scaling": growth.scaling,
    "tiny": growth.tiny,
    "real": tabular.real,
    "categories": tabular.categories,
    "frames": tabular.frames,
    "model-trees": tabular.model_trees,
    "predict": fitted.predict,
    "pruning": fitted.pruning,
    "accuracy": accuracy.accuracy,
    "files": fitted.files,
    "cli": fitted.command_line,
    "features": drop_in.features,
    "ensembles": drop_in.ensembles,
    "kinds": width.kinds,
    "calls": width.calls,
    "mapped-file": large.mapped_file,
    "cluster": large.cluster,
}
