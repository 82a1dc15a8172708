"""Nothing common leaves a step's CUDA graph. tests/manual holds the same of every lesson."""

import inspect

import numpy as np
import pytest

import deepkit
from deepkit import applications, layers, ops
from deepkit.compiler.trace import trace_step
from deepkit.core import nest
from deepkit.training.step import step_of
from tests.gpu.plans import ops_outside_the_graph
from tests.oracle.table import rows

# These are known to need CuPy or the host, and docs/gpu.md says so.
EXCEPTIONS = {"MelSpectrogram": {"dft"}, "HashedCrossing": {"look_up"}}
FAMILIES = """VGG16 ResNet50 ResNet50V2 MobileNet MobileNetV2 MobileNetV3Small DenseNet121
EfficientNetB0 EfficientNetV2B0 Xception InceptionV3 InceptionResNetV2 NASNetMobile ConvNeXtTiny"""


def outside(function, *arrays):
    trace, _ = trace_step(function, arrays)
    return ops_outside_the_graph(trace.graph, trace.reads, trace.writes)


def test_the_search_finds_an_op_without_a_kernel_even_in_a_loop():
    def function(x):
        return ops.scan(lambda total, row: (total + ops.det(row), total), ops.zeros(()), x)

    assert outside(function, np.ones((3, 2, 2), "float32")) == {"det"}


def test_layers(rng):
    found = {}
    for case in rows("LAYERS"):
        layer, arrays = case.make(deepkit, layers), case.arrays(rng)
        is_apart = len(arrays) == 1 or "query" in inspect.signature(layer.call).parameters
        layer(*(arrays := arrays if is_apart else [arrays]), **case.call_kwargs)

        def step(*inputs, layer=layer, case=case):
            floats = [x for x in nest.leaves(inputs) if x.dtype.kind == "f"]
            with deepkit.GradientTape() as tape, deepkit.learning_phase(True):
                tape.watch(floats)
                outputs = nest.leaves(layer(*inputs, **case.call_kwargs))
                loss = sum((ops.sum(y * y) for y in outputs if y.dtype.kind == "f"), ops.zeros(()))
            return outputs, tape.gradient(loss, [*floats, *layer.trainable_weights])

        if names := outside(step, *arrays):
            found[type(layer).__name__] = names
    assert found == EXCEPTIONS


@pytest.mark.parametrize("kind", ["losses", "metrics"])
def test_losses_and_metrics(kind, rng):
    for case in rows(kind.upper()):
        measure, arrays = case.make(deepkit, getattr(deepkit, kind)), case.arrays(rng)
        measure(*arrays)
        assert not outside(measure, *arrays), case.name


def test_optimizers():
    for case in rows("OPTIMIZERS"):
        optimizer, weight = (
            case.make(deepkit, deepkit.optimizers),
            deepkit.Variable(np.ones((3, 4), "float32")),
        )
        optimizer.build([weight])
        assert not outside(lambda o=optimizer, w=weight: o.apply([ops.sin(w)], [w])), case.name


@pytest.mark.parametrize("name", FAMILIES.split())
def test_applications_with_augmentation_in_mixed_precision(name, request):
    request.addfinalizer(lambda: deepkit.mixed_precision.set_global_policy("float32"))
    deepkit.mixed_precision.set_global_policy("mixed_float16")
    network = getattr(applications, name)(weights=None, input_shape=(75, 75, 3), classes=10)
    augmentation = [layers.RandomFlip(), layers.RandomRotation(0.1), layers.RandomContrast(0.1)]
    model = deepkit.Sequential([deepkit.Input((75, 75, 3)), *augmentation, network])
    metrics = ["accuracy", "sparse_top_k_categorical_accuracy"]
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=metrics)
    batch = np.zeros((2, 75, 75, 3), "float32"), np.zeros(2, "int32")
    assert not outside(step_of(model, "train").on_tensors, *batch)
