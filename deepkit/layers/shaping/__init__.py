"""Layers that change a sample's shape, and have no weights."""
