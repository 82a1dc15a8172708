"""When a function is traced again, when it runs eagerly, and what happens to variables."""

import os
import threading

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from deepkit.compiler.cpu.target import cgroup_quota
from tests.helpers import assert_close, randn, run_python

ONES = np.ones(3, "float32")


def test_values_handed_out_are_never_overwritten():
    total = deepkit.Variable(ONES)
    step = deepkit.jit(lambda: total.assign_add(1))
    result = step()
    held = [np.asarray(total), total.value, result]
    step(), step()
    assert_close(held, [2 * ONES] * 3)
    assert_close(total, 4 * ONES)


def test_variables_can_be_swapped_and_shifted():
    a, b = deepkit.Variable(np.arange(40.0)), deepkit.Variable(-np.arange(40.0))

    @deepkit.jit
    def step():
        old = a.value
        a.assign(b[::-1])
        b.assign(old)

    step()
    assert_close([a, b], [-np.arange(40.0)[::-1], np.arange(40.0)])


def test_a_bad_index_changes_no_variable():
    count = deepkit.Variable(0)

    @deepkit.jit
    def step(index):
        count.assign_add(1)
        return ops.take(ONES, index)

    with pytest.raises(IndexError, match="Index 1000000000 is out of range"):
        step(np.array([0, 10**9]))
    assert int(count) == 0


def test_reading_a_traced_value_warns_once_and_runs_eagerly():
    count = deepkit.Variable(0)

    @deepkit.jit
    def step(x):
        count.assign_add(1)
        return x if x[0] > 0 else -x

    with pytest.warns(UserWarning, match=r"test_jit.py, line \d+.*ops.where"):
        step(ONES)
    assert_close(step(-ONES), ONES)
    assert int(count) == 2


def test_a_layer_appended_to_a_list_is_seen():
    class Stack(layers.Layer):
        def __init__(self):
            super().__init__()
            self.parts = [layers.Rescaling(2.0)]

        def call(self, x):
            return sum(part(x) for part in self.parts)

    stack = Stack()
    step = deepkit.jit(stack)
    step(ONES)
    stack.parts.append(layers.Rescaling(5.0))
    assert_close(step(ONES), 7 * ONES)


def test_threads_can_share_a_function(rng):
    w, square = randn(rng, 200, 200), deepkit.jit(lambda x, w: x @ w)
    inputs, results = [randn(rng, 64, 200) for _ in range(4)], {}

    def work(number):
        results[number] = [square(inputs[number], w) for _ in range(20)]

    threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    for number, x in enumerate(inputs):
        assert_close(results[number], [x @ w] * 20, 1e-3)


TRAIN = """
import numpy as np, deepkit
from deepkit import layers
deepkit.utils.set_random_seed(0)
x = np.random.rand(96, 10, 10, 1)
parts = [layers.Conv2D(8, 3), layers.Flatten(), layers.Dropout(0.2), layers.Dense(3)]
model = deepkit.Sequential(parts)
model.compile("sgd", "mse")
def loss():
    return model.fit(x, x[:, 0, :3, 0], epochs=2, verbose=0).history["loss"][-1]
"""


def train(prefix="", suffix="print(loss())", **settings):
    return run_python(f"{prefix}\n{TRAIN}\n{suffix}", env=os.environ | settings)


def test_without_llvmlite_training_warns_once_and_agrees():
    plain = train("import sys; sys.modules['llvmlite'] = None", "loss(); print(loss())")
    assert plain.stderr.count("runs each op on NumPy") == 1
    assert float(plain.stdout) == pytest.approx(
        float(train("", "loss(); print(loss())").stdout), 1e-4
    )


def test_thread_counts_agree_and_each_repeats_exactly():
    losses = [float(train(DEEPKIT_THREADS=n).stdout) for n in ("1", "3", "16", "16")]
    assert losses == pytest.approx([losses[0]] * 4, 1e-5)
    assert losses[2] == losses[3]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_training_goes_on_after_fork():
    both = "loss(); import os; child = os.fork(); child and os.wait(); print(loss(), flush=True)"
    child, parent = map(float, train("", both).stdout.split())
    assert child == pytest.approx(parent, 0.2)  # Python reseeds the child, so it shuffles anew


def test_a_damaged_or_unusable_cache_only_costs_time(tmp_path):
    expected = train(DEEPKIT_CACHE=str(tmp_path)).stdout
    files = list((tmp_path / "kernels").iterdir())
    for file in files:
        file.write_bytes(file.read_bytes()[:-40] + bytes(40))
    assert files and train(DEEPKIT_CACHE=str(tmp_path)).stdout == expected
    assert train(DEEPKIT_CACHE=str(files[0])).stdout == expected


@pytest.mark.parametrize(("content", "cores"), [("150000 100000", 2), ("max 100000", None)])
def test_cgroup_quota(tmp_path, content, cores):
    (tmp_path / "cpu.max").write_text(content)
    assert cgroup_quota(tmp_path) == cores


def test_large_eager_ops_run_as_kernels_and_give_numpys_results(rng, monkeypatch):
    from deepkit.compiler import eager

    def gradients(x, kernel):
        def loss(x, kernel):
            return ops.sum(ops.max_pool(ops.relu(ops.conv(x, kernel) + 0.5), 2) ** 2) / 1e3

        return deepkit.grad(loss, (0, 1))(x, kernel)

    x, kernel = (rng.integers(-2, 3, shape) / 4 for shape in [(48, 28, 28, 2), (3, 3, 2, 32)])
    eager._program.cache_clear()
    exact = gradients(x, kernel)  # float64 stays with NumPy
    assert eager._program.cache_info().currsize <= 1
    assert_close(gradients(x.astype("float32"), kernel.astype("float32")), exact, 1e-4)
    assert eager._program.cache_info().currsize > 8
