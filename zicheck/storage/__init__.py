"""Blocks of a matrix from arrays, HDF5 chunks and scratch files."""
