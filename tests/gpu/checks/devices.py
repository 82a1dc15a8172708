"""Where arrays lie, who may overwrite them, and how much memory they take."""

import importlib.util
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np

import deepkit
from deepkit import ops
from deepkit.core import gpus
from tests.gpu.checks.common import (
    assert_near,
    check,
    on,
)
from tests.gpu.checks.models import dense, prepared
from tests.helpers import assert_close, randn


@check
def results_and_read_variables_never_change():
    with deepkit.device("gpu"):
        total = deepkit.Variable(np.zeros(3, "float32"))
        add = deepkit.jit(lambda x: total.assign_add(x) * 2)
        seen = [(add(np.full(3, n, "float32")), total.value) for n in range(1, 5)]
    assert [(float(a[0]), float(b[0])) for a, b in seen] == [(2, 1), (6, 3), (12, 6), (20, 10)]


@check
def tensors_and_models_move():
    with deepkit.device("cpu"):
        model, x, y = prepared(dense)
        tensor = ops.ones(2).to("gpu")
        assert (tensor.device, (tensor * 2).device) == ("gpu:0", "gpu:0")
        assert deepkit.grad(lambda x: ops.sum(x.to("gpu") ** 2))(np.ones(2)).tolist() == [2, 2]
    for device in ("gpu:0", "cpu", "gpu:0"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "deepkit can't make machine code")
            model.to(device).fit(x, y, 8, verbose=0, shuffle=False)
        assert {v.device for v in model.variables + model.optimizer.variables} == {device}
    with deepkit.device("cpu"):
        twin, x, y = prepared(dense, run_eagerly=True)
        twin.fit(x, y, 8, 3, verbose=0, shuffle=False)
    assert_near(model.get_weights(), twin.get_weights(), 1e-4)


@check
def files_cross_devices():
    if not importlib.util.find_spec("h5py"):
        raise unittest.SkipTest("files need h5py")
    with deepkit.device("gpu"):
        model, x, y = prepared(dense, run_eagerly=True)
        model.fit(x, y, verbose=0)
    for device in ("cpu", "gpu:0"):
        with tempfile.TemporaryDirectory() as folder, deepkit.device(device):
            model.save(path := Path(folder, "model.keras"))
            loaded = deepkit.models.load_model(path)
        assert loaded.device == device
        assert_close(
            [loaded.weights, loaded.optimizer.variables],
            [model.weights, model.optimizer.variables],
            0,
        )
        model = loaded


@check
def a_model_on_the_second_gpu_stays_there():
    if gpus.absence(1):
        raise unittest.SkipTest("there is one GPU")
    with deepkit.device("cpu"):
        twin, x, y = prepared(dense, run_eagerly=True)
        twin.fit(x, y, 8, 2, verbose=0, shuffle=False)
    with deepkit.device("gpu:1"):
        model, _, _ = prepared(dense)
        theirs = ops.convert_to_tensor(x.astype("float64"))
    for run_eagerly, data in [(False, x), (True, theirs)]:
        model.run_eagerly = run_eagerly
        model.fit(data, y, 8, verbose=0, shuffle=False)
        tensors = [v.value for v in model.variables + model.optimizer.variables]
        assert {each.device for each in tensors} == {"gpu:1"}
    assert_near(model.get_weights(), twin.get_weights(), 1e-4)
    array, labels, weights = (
        x.to("gpu:1")._on_device() for x in map(deepkit.Tensor, (x, y, y + 0.5))
    )
    options = {"validation_split": 0.2, "class_weight": {1: 2.0}, "verbose": 0}
    model.fit(array, labels, 8, **options), model.predict(array[::2], verbose=0)
    model.train_on_batch(array, labels, weights)
    copies = [deepkit.Tensor(array), deepkit.Variable(array), deepkit.jit(ops.sin)(theirs.T)]
    assert {each.device for each in copies} == {"gpu:1"}
    assert gpus.cupy().from_dlpack(theirs).device.id == 1
    assert_close(theirs.T.to("gpu:0") + theirs.T, 2 * x.T)


@check
def memory_does_not_grow_with_the_number_of_shapes():
    pool, x = gpus.cupy().get_default_memory_pool(), randn(np.random.default_rng(0), 40, 2**15)

    def held(sizes):
        steps = [deepkit.jit(lambda x: ops.sum(x @ ops.sin(x).T)) for _ in sizes]
        for _ in range(2):
            for step, size in zip(steps, sizes, strict=True):
                with deepkit.device("gpu"):
                    got = step(x[:size, : size * 2**9])
                assert_near(got, on("cpu", step.__wrapped__, x[:size, : size * 2**9]), 1e-3)
        return pool.total_bytes()

    assert held([4, 8, 12, 16, 20, 24, 28, 32]) <= held([32]) + 2**21


@check
def a_step_may_call_another_and_change_streams():
    inner = deepkit.jit(lambda x: ops.cos(x * 3))

    def forward(x):
        return on("gpu", inner, np.ones(9, "float32")).numpy()[0] * x

    outside = deepkit.define_op(
        "outside", forward, vjp=lambda dy, y, x: dy, shape=lambda x: x.shape
    )

    def function(x):
        early = ops.sin(x)
        return early + outside(early * 2)

    x, compiled = np.arange(3, dtype="float32"), deepkit.jit(function)
    cuda, expected = gpus.cupy().cuda, np.sin(x) * (1 + 2 * np.cos(3))
    for stream in (cuda.Stream.null, cuda.Stream(non_blocking=True), cuda.Stream.null):
        with stream, deepkit.device("gpu"):
            assert_close(compiled(x), expected)


@check
def large_arrays_are_uploaded_whole():
    x = randn(np.random.default_rng(0), 2300, 2001)
    for array in (x, x.T[::2], x.reshape(1, -1)):
        with deepkit.device("gpu"):
            assert np.array_equal(ops.convert_to_tensor(array), array)
    with deepkit.device("gpu"):
        assert np.array_equal(deepkit.jit(lambda x: x[::50])(x), x[::50])
