"""Layers that prepare images, or vary them at random."""
