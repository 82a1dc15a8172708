"""The GPU code on the emulator: the checks that hardware gets, and what only an emulator shows."""

import ctypes
import sys
import time

import numpy as np
import pytest

import deepkit
from benchmarks import workloads
from deepkit import cli, layers, ops
from deepkit.compiler.cuda import lowering, modules
from deepkit.core import gpus
from deepkit.training.step import step_of
from tests.gpu import checks
from tests.gpu.checks import models
from tests.gpu.checks.common import assert_near, on
from tests.gpu.conftest import forget
from tests.gpu.emulated import cudnn
from tests.helpers import assert_close, randn


@pytest.mark.parametrize("name", checks.CHECKS)
def test_check(name, machine):
    checks.CHECKS[name]()


@pytest.mark.parametrize(
    "name", ["long_reductions", "fit_of_a_convnet", "small_systems_of_equations"]
)
def test_the_order_of_blocks_and_threads_does_not_matter(name, machine):
    machine.backwards = True
    checks.CHECKS[name]()


def test_a_missing_barrier_shows(machine, monkeypatch):
    load = modules.load
    monkeypatch.setattr(
        modules, "load", lambda x, names: load(x.replace("__syncthreads()", ""), names)
    )
    assert on("gpu", deepkit.jit(ops.sum), np.ones(2**16, "float32")).item() != 2**16


def trained(make, device, **options):
    with deepkit.device(device):
        model, x, y = models.prepared(make)
        model.fit(x[:40], y[:40], 8, verbose=0, **options)
        return model


@pytest.mark.parametrize("architecture", ["75", "90", "120"])
def test_kernels_compile_for_old_and_new_gpus_and_hold_no_doubles(
    architecture, machine, monkeypatch
):
    from cupy.cuda import compiler

    load, sources = modules.load, []
    monkeypatch.setattr(modules, "load", lambda *given: sources.append(given[0]) or load(*given))
    trained(models.convnet, "gpu")
    source = max(sources, key=len)
    ptx, _ = compiler._NVRTCProgram(source, method="ptx").compile([f"-arch=compute_{architecture}"])
    assert b".entry k0" in ptx and b".f64" not in ptx
    assert compiler._NVRTCProgram(source, method="cubin").compile([f"-arch=sm_{architecture}"])[0]


# Launches


def launches_of_a_step(machine, model, x, y, batch_size):
    """Everything that the GPU does from one step's start to the next's."""
    machine.launched.clear()
    model.fit(x, y, batch_size, verbose=0)
    *_, start, end = (n for n, name in enumerate(machine.launched) if name == "gather_batch")
    return end - start


@pytest.mark.parametrize(("name", "most"), [("tiny", 10), ("convnet", 20), ("resnet", 90)])
def test_a_step_has_few_launches(machine, name, most):
    workload = workloads.WORKLOADS[name]._replace(steps=3)
    with deepkit.device("gpu"):
        model, data = workloads.keras_model(deepkit, name), workloads.data_for(workload)
        assert launches_of_a_step(machine, model, *data, workload.batch_size) <= most


@pytest.mark.parametrize("masked", [False, True])
def test_an_lstm_takes_four_launches_for_a_time_step(machine, masked):
    def launches(length):
        stack = [layers.Embedding(9, 28, mask_zero=masked), layers.LSTM(128), layers.Dense(1)]
        model, x = deepkit.Sequential(stack), np.ones((192, length), "int32")
        model.compile("sgd", "mse")
        return launches_of_a_step(machine, model, x, np.ones(192), 64)

    with deepkit.device("gpu"):
        assert launches(24) - launches(20) <= 4 * 4


@pytest.mark.parametrize("op", [ops.sum, ops.max, ops.min, ops.argmax, ops.argmin, ops.mean])
@pytest.mark.parametrize("shape", [(1, 1_000_003), (1_000_003, 2)])
def test_a_long_row_keeps_the_whole_gpu_busy(machine, rng, op, shape):
    x, axis = randn(rng, *shape), int(np.argmax(shape))
    got = on("gpu", deepkit.jit(lambda x: op(x, axis)), x)
    assert machine.counts["most accesses of a block"] < x.size / 50
    assert_close(got, getattr(np, op.__name__)(x.astype("float64"), axis), 1e-3)


# The host


def counts_of_fit(machine, steps, convert=np.asarray, **options):
    with deepkit.device("gpu"):
        model, x, y = models.prepared(models.dense)
        x, y = (convert(np.resize(a, (8 * steps, *a.shape[1:]))) for a in (x, y))
        model.fit(x, y, 8, verbose=0)
        machine.counts.clear()
        machine.launched.clear()
        model.fit(x, y, 8, **options)
    return machine.counts.copy()


@pytest.mark.parametrize("verbose", [0, 1])
def test_a_step_is_one_launch_and_the_host_never_waits_for_it(machine, verbose, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0)  # the progress bar reads by the clock
    monkeypatch.setattr(time, "perf_counter", lambda: 0)
    few, many = (counts_of_fit(machine, steps, verbose=verbose) for steps in (25, 45))
    assert (few["cudaGraphLaunch"], many["cudaGraphLaunch"]) == (25, 45)
    assert (many["waits"], many["calls"]) == (few["waits"], few["calls"] + 20)


def test_data_are_uploaded_once_or_not_at_all(machine):
    data, order = 200 * (6 * 4 + 8), 200 * 8
    assert data < counts_of_fit(machine, 25, verbose=0, epochs=3)["uploaded"] < 2 * data + 3 * order
    counts = counts_of_fit(machine, 25, gpus.cupy().asarray, verbose=0)
    assert counts["uploaded"] < 2 * order
    assert counts["downloaded"] < 200 * 6 * 4  # the labels are checked on the host; `x` isn't


def test_a_large_upload_pins_none_of_the_hosts_memory(machine):
    with deepkit.device("gpu"):
        machine.counts.clear()
        deepkit.Variable(np.ones((64, 2**18), "float32"))
    assert (machine.counts["uploaded"], machine.counts["pinned"]) == (2**26, 0)


def test_data_that_do_not_fit_stream_through_pinned_memory(machine, monkeypatch):
    with deepkit.device("gpu"):
        model, x, y = models.prepared(models.dense)
        twin, _, _ = models.prepared(models.dense)
        x, y = np.tile(x, (4, 1)), np.tile(y, 4)
        twin.fit(x, y, 8, verbose=0, shuffle=False)
        monkeypatch.setattr(gpus.cupy().cuda.runtime, "memGetInfo", lambda: (x.nbytes, 2**34))
        machine.launched.clear()
        model.fit(x, y, 8, verbose=0, shuffle=False)
    assert "gather_batch" not in machine.launched
    assert_close(model.get_weights(), twin.get_weights(), 0)


def test_out_of_memory_names_the_batch_size(machine):
    with deepkit.device("gpu"):
        model, x, y = models.prepared(models.dense)
        machine.capacity = machine.memory.in_use + 2**20
        with pytest.raises(MemoryError, match=r"batch of 220000 samples.*smaller `batch_size`"):
            model.train_on_batch(np.tile(x, (5000, 1)), np.tile(y, 5000))


# The libraries


def always(*arguments):
    return True


@pytest.mark.parametrize(
    ("failing", "message"),
    [
        ("cudnnCreate", "cudnnCreate failed.*through cuBLAS"),
        ("cudnnConvolutionBackwardData", "no algorithm for a float32 `conv_input_grad`"),
        ("cudaStreamBeginCapture", "(?s)captured.*one by one"),
    ],
)
def test_a_failure_warns_and_takes_the_plainer_route(machine, failing, message):
    machine.failing[failing] = always
    with pytest.warns(UserWarning, match=message):
        model = trained(models.convnet, "gpu")
    assert model.device == "gpu:0"
    assert_near(model.get_weights(), trained(models.convnet, "cpu").get_weights(), 1e-3)
    assert ("cuDNN" in step_of(model, "train").compiled.explain()) == (failing != "cudnnCreate")


def test_kernels_that_nvrtc_refuses_run_on_cupy(machine, monkeypatch):
    monkeypatch.setattr(modules, "PRELUDE", "#error no\n")
    with pytest.warns(UserWarning, match="NVRTC refuses"):
        model = trained(models.dense, "gpu")
    assert_near(model.get_weights(), trained(models.dense, "cpu").get_weights(), 1e-3)


def explained(dtype="float32"):
    compiled = deepkit.jit(checks.libraries.with_epilogues)
    on("gpu", compiled, *checks.libraries.epilogue_arrays(dtype))
    return compiled.explain()


def test_float64_leaves_other_convolutions_to_cudnn(machine):
    assert ["cuDNN" in explained(dtype) for dtype in ("float64", "float32")] == [False, True]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_libraries_add_the_bias_and_apply_the_relu(machine, dtype):
    text = explained(dtype)
    for ending in ("conv + add + relu\n", "matmul + add + relu\n", "matmul + add\n"):
        assert f"{dtype} {ending}" in text + "\n"


def test_a_relu_that_would_hide_nan_is_left_to_a_kernel(machine):
    machine.relu_keeps_nan = False
    checks.libraries.a_bias_and_a_relu_give_the_same_and_keep_nan()
    calls = [line for line in explained().splitlines() if line.startswith("  cu")]
    assert sorted(call.partition("float32 ")[2] for call in calls) == [
        "conv",
        *["matmul + add"] * 2,
    ]


@pytest.mark.parametrize("failing", ["cublasLtMatmul", "cudnnConvolutionBiasActivationForward"])
def test_a_refused_epilogue_is_left_to_a_kernel(machine, failing):
    machine.failing[failing] = always
    checks.libraries.a_bias_and_a_relu_give_the_same_and_keep_nan()


def precisions_used(machine):
    return {name for name in +machine.counts if name.startswith(("cuBLAS in", "cuDNN in", "sums"))}


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_a_mixed_step_is_one_graph_on_tensor_cores(machine, rng, half):
    x = randn(rng, 64, 8, 8, 2)
    with deepkit.device("gpu"):
        checks.libraries.mixed_model(half).fit(x, x[:, 0, :3, 0], 16, verbose=0)
    assert precisions_used(machine) == {f"cuBLAS in {half}", f"cuDNN in {half}"}
    assert machine.counts["cudaGraphLaunch"] == 3


def test_a_gpu_without_bfloat16_computes_it_in_float32(machine, monkeypatch):
    machine.capability = (7, 5)
    monkeypatch.setattr(lowering, "_compute_capability", lambda: 75)  # CuPy remembers its own
    explained("bfloat16")
    assert precisions_used(machine) == {"cuBLAS in float32", "cuDNN in float32"}


def test_tf32_reaches_both_libraries_only_when_asked(machine, request):
    explained()
    assert precisions_used(machine) == {"cuBLAS in float32", "cuDNN in float32"}
    request.addfinalizer(lambda: deepkit.set_tf32(False))
    deepkit.set_tf32(True)
    machine.counts.clear()
    explained()
    assert precisions_used(machine) == {"cuBLAS in tf32", "cuDNN in tf32"}


def test_algorithms_are_measured_once_unless_determinism_is_asked_for(machine, request):
    def choices():
        machine.counts.clear()
        explained(), explained()
        used = [n for n in range(8) if machine.counts[f"algorithm {n}"]]
        return machine.counts["cudnnFindConvolutionForwardAlgorithm"], used

    assert choices() == (1, [cudnn.FASTEST])
    request.addfinalizer(lambda: deepkit.set_deterministic(False))
    deepkit.set_deterministic(True)
    assert choices() == (0, [cudnn.REPEATABLE])
    assert (
        "scatter_add"
        in step_of(trained(models.recurrent, "gpu"), "train")
        .compiled.explain()
        .partition("CuPy: ")[2]
    )


# Finding a GPU


@pytest.mark.parametrize(
    ("state", "name", "message"),
    [
        ({"driver": 0}, "gpu", "driver is missing"),
        ({"driver": 12040}, "gpu", "driver is older"),
        ({"gpus": 0}, "gpu", "device is missing.* 0 GPUs"),
        ({}, "gpu:2", "device is missing.* 2 GPUs"),
    ],
)
def test_asking_for_a_missing_gpu_says_what_is_missing(machine, state, name, message):
    vars(machine).update(state)
    with pytest.raises(RuntimeError, match=message), deepkit.device(name):
        pass


def test_asking_for_a_gpu_without_cupy(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match="CuPy is missing"):
        ops.ones(2).to("gpu")


def test_an_old_cupy_is_refused(machine, monkeypatch):
    monkeypatch.setattr(gpus.cupy(), "__version__", "13.6.0")
    with pytest.raises(RuntimeError, match=r"CuPy 13\.6\.0 is too old.*needs 14"):
        ops.ones(2).to("gpu")


def test_a_gpu_is_used_when_there_is_one(machine, monkeypatch):
    monkeypatch.delenv("DEEPKIT_DEVICE")
    assert deepkit.Variable(1.0).device == ops.zeros(3).device == "gpu:0"
    forget()
    machine.gpus = 0
    with pytest.warns(UserWarning, match="runs on the CPU. The device is missing"):
        assert ops.zeros(3).device == "cpu"


def test_doctor_lists_gpus_and_libraries(machine, capsys, monkeypatch):
    from cuda import pathfinder

    load = pathfinder.load_nvidia_dynamic_lib
    monkeypatch.setattr(
        pathfinder,
        "load_nvidia_dynamic_lib",
        lambda x: load(x) if "blas" in x else ctypes.CDLL("none"),
    )
    monkeypatch.setitem(sys.modules, "platformdirs", None)
    monkeypatch.delenv("DEEPKIT_CACHE")
    assert cli.main(["doctor"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    for finding in ("gpu:1 Emulator, 16 GB", "cublas found", "cudnn can't be loaded", "Cache none"):
        assert finding in text
