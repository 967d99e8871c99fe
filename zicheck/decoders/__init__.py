"""A model's parameters for a range of cells: stored, from a function, or from scvi-tools."""
