"""Attention, with one head or several."""
