"""A program that was written against a release finds all that it uses, with the same meaning."""

from pathlib import Path

import pytest

from tests.releases import api

SNAPSHOTS = sorted(Path(__file__).parent.glob("*/api.txt"))
# These took any arguments only to raise NotImplementedError, so no working program calls them.
ONLY_RAISED = ("deepkit.mixed_precision.LossScaleOptimizer(",)
# A corrected wrong result is no break: this default drew Fashion-MNIST and photos as negatives.
CORRECTED = "cmap='gray_r'", "cmap='gray'"


@pytest.mark.parametrize("path", SNAPSHOTS, ids=lambda path: path.parent.name)
def test_every_released_name_and_signature_holds(path):
    promised = path.read_text().replace(*CORRECTED)
    lines = [line for line in promised.splitlines() if not line.startswith(ONLY_RAISED)]
    assert len(lines) > 1000
    assert [f"{line}: {fault}" for line in lines for fault in api.broken_promises(line)] == []


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("deepkit.layers.Sparse", "it is gone"),
        ("deepkit.Model.fit_all(self)", "it is gone"),
        ("deepkit.jit(fun)", "positional parameters differ"),
        ("deepkit.jit(function, *, static=())", "`static` is gone"),
        ("deepkit.jit(function, **options)", "kwarg is gone"),
        ("deepkit.jit()", "`function` is new and required"),
        ("deepkit.layers.Dense(self, units, activation='relu')", "default of `activation`"),
        ("deepkit.jit(function) at deepkit.nowhere:jit", "pickles no longer find it"),
        ("deepkit.Layer is deepkit.Model", "they differ"),
        ("deepkit.Layer extends deepkit.Model", "lost this base"),
    ],
)
def test_each_kind_of_break_is_noticed(line, fault):
    assert any(fault in found for found in api.broken_promises(line))
