"""The emulator itself: it computes as a GPU would, and refuses what would go wrong on one."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import ROOT


@pytest.fixture
def cupy(machine):
    import cupy

    return cupy


def launch(cupy, body, *arrays, threads=64):
    kernel = cupy.RawKernel(f'extern "C" __global__ void k(float* x) {{ {body} }}', "k")
    kernel((1,), (threads,), arrays)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sin", "exp", "log1p", "tanh", "cbrt", "cumsum", "argmax"])
def test_cupys_own_kernels_give_numpys_results(cupy, rng, name, dtype):
    x = (rng.random((5, 300)) * (1e7 if name == "sin" else 9)).astype(dtype)
    got = getattr(cupy, name)(cupy.asarray(x)).get()
    np.testing.assert_allclose(got, getattr(np, name)(x), 30 * np.finfo(dtype).eps)


def test_subnormals_are_flushed_as_cupy_asks(cupy):
    assert (cupy.full(1, 1e-30, "float32") * 1e-10).item() == 0


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x[threadIdx.x] = 1;", "past the end"),
        ("*(double*)(x + 1) = threadIdx.x;", "misaligned"),
        ("__shared__ float s[8]; s[threadIdx.x] = 1; __syncthreads(); x[0] = s[0];", "shared"),
        (
            'if (threadIdx.x < 32) { x[0] = 1; asm volatile("bar.sync 0;"); x[1] = 2; }'
            'else { asm volatile("barrier.sync 0;"); }',
            "same barrier",
        ),
    ],
)
def test_a_wrong_kernel_is_refused(cupy, body, message):
    with pytest.raises(RuntimeError, match=message):
        launch(cupy, body, cupy.zeros(63, "float32"))


def test_memory_that_is_not_this_gpus_is_refused(cupy):
    with cupy.cuda.Device(1):
        theirs = cupy.zeros(64, "float32")
    freed, on_host = cupy.zeros(64, "float32").data.ptr, np.zeros(64, "float32")
    places = [theirs.data.ptr, freed, on_host.ctypes.data]
    for address, message in zip(places, ["on GPU 1", "freed", "on no GPU"], strict=True):
        with pytest.raises(RuntimeError, match=message):
            launch(cupy, "x[threadIdx.x] = 1;", np.uint64(address))


def test_a_graph_keeps_no_array_alive(cupy):
    x = cupy.zeros(64, "float32")
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        launch(cupy, "x[threadIdx.x] += 1;", x)
        graph = stream.end_capture()
    graph.launch(), graph.launch()
    assert x.get().tolist() == [2] * 64
    del x
    with pytest.raises(RuntimeError, match="freed"):
        graph.launch()


def test_work_that_only_happens_to_be_in_order_is_refused(cupy):
    x, pinned = cupy.zeros(4, "uint8"), cupy.cuda.alloc_pinned_memory(4)
    with cupy.cuda.Stream(non_blocking=True), pytest.raises(RuntimeError, match="isn't ordered"):
        x.fill(0)
    x.data.copy_from_host_async(pinned.ptr, 4)
    np.frombuffer(pinned, "uint8")[:] += 1
    with pytest.raises(RuntimeError, match="changed while it was being uploaded"):
        cupy.cuda.Stream.null.synchronize()


def test_an_unknown_instruction_is_an_error(cupy, machine):
    with pytest.raises(RuntimeError, match="lacks `nanosleep"):
        launch(cupy, "__nanosleep(1);", cupy.zeros(1, "float32"))
    machine.counts.clear()


def test_any_script_runs_on_it_and_training_needs_only_numpy_and_cupy(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, importlib.util, numpy as np, deepkit\n"
        "from deepkit import layers\n"
        "assert not any(map(importlib.util.find_spec, ['scipy', 'llvmlite', 'platformdirs']))\n"
        "conv = layers.Conv2D(4, 3, activation='gelu', kernel_initializer='he_normal')\n"
        "stack = [layers.RandomFlip(), conv, layers.Flatten(), layers.Dense(2, 'softmax')]\n"
        "deepkit.utils.set_random_seed(0); model = deepkit.Sequential(stack)\n"
        "model.compile('adam', 'sparse_categorical_crossentropy', metrics=['accuracy'])\n"
        "y = np.arange(64) % 2; x = np.ones((64, 6, 6, 1)) * (y - 0.5)[:, None, None, None]\n"
        "model.fit(x, y, 8, 9, validation_split=0.25); model.summary()\n"
        "print(sys.argv[1], model.device, (model.predict(x).argmax(1) == y).mean())\n"
    )
    command = [sys.executable, "-m", "tests.gpu.emulated", "--bare", tmp_path / "script.py", "on"]
    settings = {name: x for name, x in os.environ.items() if not name.startswith("DEEPKIT_DEV")}
    settings.pop("DEEPKIT_CACHE")
    done = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
    assert (done.stdout.splitlines()[-1:], done.stderr) == (["on gpu:0 1.0"], "")
