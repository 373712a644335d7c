"""The `cartcore` command: `flags` parses; `fit`, `predict` and `show` each run one verb.

A file becomes typed columns in three steps: `delimited` parses text, `tables` finds columns and
rows, and `cells` decides what the cells mean.
"""
