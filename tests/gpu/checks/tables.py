"""Every layer, loss, metric and optimizer, from the tables that compare them with Keras'."""

import contextlib
import functools
import inspect

import numpy as np

import deepkit
from deepkit import layers, ops
from deepkit.core import nest
from tests.gpu.checks.common import (
    assert_near,
    check_in_parts,
)
from tests.helpers import randn
from tests.oracle.table import rows


def _all_layers(device, part, prepare=lambda step: step):
    rng, made, inputs = np.random.default_rng(0), [], []
    with deepkit.device(device):
        deepkit.utils.set_random_seed(0)
        for case in rows("LAYERS")[part]:
            with contextlib.suppress(ImportError):  # it needs a package besides NumPy
                layer, arrays = case.make(deepkit, layers), case.arrays(rng)
                is_apart = len(arrays) == 1 or "query" in inspect.signature(layer.call).parameters
                layer(*(arrays := arrays if is_apart else [arrays]), **case.call_kwargs)
                inputs.append(arrays)
                made.append(functools.partial(layer, **case.call_kwargs))

        def step(inputs):
            with deepkit.GradientTape() as tape, deepkit.learning_phase(True):
                outputs = [nest.leaves(call(*xs)) for call, xs in zip(made, inputs, strict=True)]
                loss = sum(ops.sum(y * y) for y in nest.leaves(outputs) if y.dtype.kind == "f")
            weights = [w for call in made for w in call.func.trainable_weights]
            return outputs, [g for g in tape.gradient(loss, weights) if g is not None]

        return prepare(step)(inputs)


@check_in_parts(4)
def every_layer_eagerly(part):
    assert_near(*(_all_layers(device, part) for device in ("gpu", "cpu")), 1e-3)


@check_in_parts(4)
def every_layer_compiled(part):
    assert_near(_all_layers("gpu", part, deepkit.jit), _all_layers("cpu", part), 1e-3)


@check_in_parts(3)
def every_loss_metric_and_optimizer_compiled(part):
    def results(device, prepare):
        rng = np.random.default_rng(0)
        with deepkit.device(device):
            measures = [
                (case.make(deepkit, module), case.arrays(rng))
                for kind, module in [("LOSSES", deepkit.losses), ("METRICS", deepkit.metrics)]
                for case in rows(kind)[part]
            ]
            optimizers = [
                case.make(deepkit, deepkit.optimizers) for case in rows("OPTIMIZERS")[part]
            ]
            weights = [deepkit.Variable(randn(rng, 3, 4)) for _ in optimizers]

            @prepare
            def step(batches):
                for optimizer, weight in zip(optimizers, weights, strict=True):
                    optimizer.apply([ops.sin(weight)], [weight])
                return [each(*batch) for (each, _), batch in zip(measures, batches, strict=True)]

            return [step([arrays for _, arrays in measures]) for _ in range(3)], weights

    assert_near(results("gpu", deepkit.jit), results("cpu", lambda step: step), 1e-3)
