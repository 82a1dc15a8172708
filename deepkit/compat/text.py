"""TensorFlow's strings are bytes."""

from __future__ import annotations

from deepkit.core.tensor import bytes_of, hooks


def hand_out_bytes() -> None:
    """Let text tensors give `bytes` to `.numpy()` and to NumPy, so that `.decode()` works."""
    hooks.text = bytes_of
