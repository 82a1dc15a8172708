"""Receptive fields and arithmetic in `summary`."""

import numpy as np
import pytest

import deepkit
from deepkit import layers
from deepkit.teaching.costs import costs_of


def field_by_experiment(model, shape):
    """Raise each row of the input in turn, and see which outputs of a rising model follow."""
    model.set_weights([np.abs(w) + 0.1 for w in model.get_weights()])
    x = np.ones((shape[0] + 1, *shape), "float32")
    x[range(1, len(x)), range(shape[0])] = 1000
    y = model(x).numpy().reshape(len(x), -1)
    return max(np.ptp(np.flatnonzero(moved)) + 1 for moved in (y[1:] != y[0]).T if moved.any())


@pytest.mark.parametrize(
    "make",
    [
        lambda: [layers.Conv2D(2, 3), layers.MaxPooling2D(), layers.Conv2D(2, 3, padding="same")],
        lambda: [layers.Conv2D(2, 3, dilation_rate=3), layers.AveragePooling2D(3, 2)],
        lambda: [layers.Conv2D(2, 2, 2), layers.UpSampling2D(), layers.SeparableConv2D(2, 3)],
        lambda: [layers.MaxPooling2D(4), layers.UpSampling2D(interpolation="bilinear")],
        lambda: [layers.ZeroPadding2D(), layers.Conv2D(2, 5, 3), layers.Conv2DTranspose(1, 3, 2)],
        lambda: [layers.Conv2D(2, 4, 3), layers.Flatten(), layers.Dense(1)],
    ],
)
def test_a_receptive_field_is_what_an_output_depends_on(make):
    model = deepkit.Sequential([deepkit.Input(shape := (20, 20, 1)), *make()])
    assert costs_of(model)[model].receptive_field == (field_by_experiment(model, shape),) * 2


def test_the_table_counts_multiply_adds_for_one_sample():
    inner = deepkit.Sequential([layers.Conv1D(6, 3, name="conv"), layers.LSTM(5)], name="inner")
    model = deepkit.Sequential([deepkit.Input((10, 4)), inner, layers.Dense(2, name="top")])
    lines = []
    options = {"show_receptive_field": True, "show_arithmetic": True}
    model.summary(print_fn=lines.append, expand_nested=True, **options)
    rows = {line.split()[0]: line.split() for line in lines}
    conv, lstm = 8 * 6 * 3 * 4, 8 * 4 * 5 * (6 + 5)
    assert rows["conv"][-4:] == ["3", "x", "4", f"{conv}"]
    assert rows["inner"][-4:] == ["10", "x", "4", f"{conv + lstm:,}"]
    assert lines[-1] == f"Multiply-adds for one sample: {conv + lstm + 10:,}"


def test_an_open_size_is_refused():
    model = deepkit.Sequential([deepkit.Input((None, 4)), layers.Conv1D(6, 3)])
    with pytest.raises(ValueError, match="has no None"):
        model.summary(show_arithmetic=True)
