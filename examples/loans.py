"""Fifteen loan applications, all in words: the tree, its rules, one decision and the SQL."""

from pathlib import Path

import pyarrow.csv

import cartcore

table = pyarrow.csv.read_csv(Path(__file__).parent / "data" / "loan.csv")
model = cartcore.DecisionTreeClassifier().fit(table.drop_columns("approved"), table["approved"])

applicant = {"age": "young", "has_job": "yes", "owns_house": "no", "credit": "fair"}

print(cartcore.export_text(model), end="\n\n")
print(*cartcore.rules(model), sep="\n", end="\n\n")
print(cartcore.explain(model, applicant), end="\n\n")
print(cartcore.export_sql(model))
