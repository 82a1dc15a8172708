"""Ops that treat each element by itself: arithmetic, functions and comparisons."""
