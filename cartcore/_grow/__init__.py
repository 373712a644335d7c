"""Growing a tree: which node is split next, by which search, on which thread."""
