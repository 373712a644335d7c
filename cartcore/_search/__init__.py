"""The searches for a node's best split. Each brings rows or bins to the scan in _splitter.pyx."""
