"""Fitted models as text, rules, SQL, pictures and files."""
