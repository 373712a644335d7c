"""From whatever the caller holds to the `Data` that the engine trusts. All refusals are here.

arrays, frames and sparse read containers. A column of any of them becomes a `Vector`, which
columns and levels turn into numbers. features, targets and weights are the entry points.
"""
