"""Random models train alike eagerly and compiled, and their gradients match finite differences.

`DEEPKIT_TEST_MODELS=500` runs so many.
"""

import os

import numpy as np
import pytest

import deepkit
from tests.models.architectures import Architecture, assert_trained_alike

SEEDS = range(int(os.environ.get("DEEPKIT_TEST_MODELS", "6")))


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_training_is_eager_training(seed):
    assert_trained_alike(seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_gradient_matches_finite_differences(seed):
    made, rng = Architecture(seed, "float64", True), np.random.default_rng(seed)
    model = made.model
    states = [state.value for state in model.non_trainable_variables]

    def loss(weights):  # the same states give the same dropout
        y_pred, _, penalties = model.stateless_call(
            weights, states, made.x, training=True, return_losses=True
        )
        return sum(penalties, deepkit.losses.get(model.loss)(made.y, y_pred).mean())

    point = [weight.numpy() for weight in model.trainable_weights]
    direction = [rng.normal(size=x.shape) for x in point]
    ahead, behind = (
        float(loss([x + step * d for x, d in zip(point, direction, strict=True)]))
        for step in (1e-8, -1e-8)
    )
    gradients = deepkit.grad(loss)(point)
    along = sum(float((g * d).sum()) for g, d in zip(gradients, direction, strict=True))
    assert along == pytest.approx((ahead - behind) / 2e-8, rel=1e-4, abs=1e-5), str(made)
