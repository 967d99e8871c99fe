"""Passes over the cells."""
