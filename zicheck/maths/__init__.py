"""Arrays in, arrays out. The only importer of numba."""
