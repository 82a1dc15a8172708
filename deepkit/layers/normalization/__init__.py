"""Layers that keep activations or weights at a steady scale."""
