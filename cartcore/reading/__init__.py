"""Fitted models for people: text, rules, tables, pictures, the explorer and SHAP values."""
