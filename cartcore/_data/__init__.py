"""The training rows: as the caller gave them, and as a Dataset prepared for the search."""
