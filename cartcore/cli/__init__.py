"""The `cartcore` command: `flags` parses; `fit`, `predict` and `show` each run one verb.

`tables` opens a file, through `delimited` if it is text; `dialect` says how it is written, and
`cells` what its cells mean. `datasets` then chooses the rows and columns to learn from, and
`matching` fits new rows to a model, which recalls its training file through `memory`.

`settings` turns the flags into an estimator, `report` describes it, and `scores` says how well it
predicts.
"""
