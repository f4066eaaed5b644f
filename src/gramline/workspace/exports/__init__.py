"""Exports: which files are due, which rows they keep, and writing them."""
