"""`map` gives what a plain loop gives, whether it is compiled, batched or run in threads."""

import itertools
import random
import threading
import time

import numpy as np
import pytest
from PIL import Image

import deepkit
from deepkit import layers, ops, utils
from deepkit.data import AUTOTUNE, Dataset, mapping
from tests.helpers import assert_close

COUNT = 300  # enough to be compiled


@pytest.fixture
def python_calls(monkeypatch):
    """Counts how often any mapped function's Python code runs, unseen by the guard."""
    calls, real = [], mapping._result_of
    monkeypatch.setattr(mapping, "_result_of", lambda *args: calls.append(1) or real(*args))
    return calls


def joined(batches):
    return np.concatenate([np.asarray(each) for each in batches])


def noisy():
    flip = deepkit.Sequential([layers.RandomFlip(seed=1), layers.RandomRotation(0.2, seed=2)])
    return lambda x: flip(x, training=True) + deepkit.random.normal(x.shape)


@pytest.mark.parametrize("calls", [None, AUTOTUNE])
@pytest.mark.parametrize("before", [lambda data: data, Dataset.cache], ids=["arrays", "stream"])
def test_maps_before_a_batch_are_one_loop_with_the_same_draws(rng, python_calls, before, calls):
    x = rng.random((COUNT, 6, 6, 1), "float32")
    first, second = noisy(), lambda x: x * deepkit.random.uniform(())
    utils.set_random_seed(3)
    expected = [second(first(ops.array(each))) for each in x]
    data = before(Dataset.from_tensor_slices(x)).map(noisy(), calls).map(second, calls).batch(16)
    utils.set_random_seed(3)
    batches = list(data)
    assert [len(each) for each in batches] == [16] * 18 + [12] and len(data) == 19
    assert_close(joined(batches), np.stack(expected), 1e-4)
    assert len(python_calls) < 10


def test_maps_before_a_shuffle_go_many_at_once_with_the_same_draws(rng, monkeypatch):
    runs, real = [], mapping._run
    monkeypatch.setattr(mapping, "_run", lambda *args: runs.append(1) or real(*args))
    x = rng.random((640, 6, 6, 1), "float32")
    plain, mapped = noisy(), noisy()
    utils.set_random_seed(3)
    expected = np.stack([plain(ops.array(each)) for each in x])
    data = Dataset.from_tensor_slices((x, np.arange(640))).map(lambda x, n: (mapped(x), n))
    utils.set_random_seed(3)
    ((found, order),) = data.shuffle(200, seed=0).batch(640).as_numpy_iterator()
    assert order.tolist() == [int(n) for n in Dataset.range(640).shuffle(200, seed=0)]
    assert_close(found, expected[order], 1e-4)
    assert len(runs) == 128 + 4


def test_each_element_sees_what_those_before_it_assigned():
    total = deepkit.Variable(0, dtype="int64")
    data = Dataset.range(COUNT).map(lambda n: 2 * total.assign_add(n)).batch(10)
    assert joined(data).tolist() == [n * (n + 1) for n in range(COUNT)]
    assert int(total) == COUNT * (COUNT - 1) // 2


def test_an_element_does_not_enter_the_branch_of_another():
    table = ops.arange(5, dtype="int64")
    data = Dataset.range(COUNT).map(lambda n: ops.cond(n < 5, lambda: -table[n], lambda: n))
    assert joined(data.batch(10)).tolist() == [0, -1, -2, -3, -4, *range(5, COUNT)]


def test_a_map_of_batches_is_compiled_and_follows_its_settings(python_calls):
    settings = {"gain": 2}
    data = Dataset.range(2 * COUNT).batch(2).map(lambda n: n * settings["gain"])
    assert joined(data).tolist() == [2 * n for n in range(2 * COUNT)]
    settings["gain"] = 5
    assert joined(data).tolist() == [5 * n for n in range(2 * COUNT)]
    assert len(python_calls) == 2


def test_a_short_data_set_is_not_compiled(python_calls):
    assert len(list(Dataset.range(20).map(lambda n: n + 1).batch(4))) == 5
    assert len(python_calls) == 20


@pytest.mark.parametrize("calls", [None, 3])
def test_side_effects_happen_once_and_in_order(calls):
    seen = []
    data = Dataset.range(COUNT).map(lambda n: seen.append(("f", n)) or n + 1, calls)
    data = data.map(lambda n: seen.append(("g", n)) or n * 2, calls).batch(7)
    assert joined(data).tolist() == [2 * n + 2 for n in range(COUNT)]
    assert [(name, int(n)) for name, n in seen] == [
        each for n in range(COUNT) for each in (("f", n), ("g", n + 1))
    ]


def test_effects_that_begin_in_the_middle_of_a_pass_are_not_lost():
    seen, settings = [], {"logs": False}

    def double(n):
        if settings["logs"]:
            seen.append(n)
        return 2 * n

    batches = iter(Dataset.range(COUNT).map(double).batch(10))
    early = list(itertools.islice(batches, 20))
    settings["logs"] = True
    assert joined([*early, *batches]).tolist() == list(range(0, 2 * COUNT, 2))
    assert [int(n) for n in seen] == list(range(200, COUNT))


@pytest.mark.parametrize("drop", [False, True])
def test_structures_constants_and_none_pass_through(drop):
    def split(row, nothing):
        label = row.pop("label")
        return row | {"pair": [label, label], "one": 1.5, "name": "a"}, label > 9, nothing

    table = {"x": np.arange(COUNT, dtype="float32"), "label": np.arange(COUNT)}
    source = Dataset.from_tensor_slices((table, None)).cache()
    for _ in range(2):  # the cached dicts keep their labels
        batches = list(source.map(split).batch(32, drop).as_numpy_iterator())
        assert len(batches) == 10 - drop
        row, is_large, nothing = batches[8]
        assert list(row) == ["x", "pair", "one", "name"] and nothing is None and is_large.all()
        assert row["pair"].tolist() == [[n, n] for n in range(256, 288)]
        assert row["one"].dtype == "float32" and row["name"].tolist() == ["a"] * 32


def test_elements_of_several_shapes_are_mapped_one_by_one():
    sizes = [3] * 290 + [4, 3, 5] * 10 + [3] * 40
    data = Dataset.from_generator(lambda: (np.ones(n, "float32") for n in sizes))
    assert joined(data.map(ops.sum).batch(8)).tolist() == sizes


def test_python_branches_and_numpy_work_in_a_long_data_set():
    data = Dataset.range(COUNT).map(lambda n: np.sqrt(n) if n % 2 else np.float64(-1)).batch(9)
    assert_close(joined(data), np.array([n**0.5 if n % 2 else -1 for n in range(COUNT)]))


def test_an_index_out_of_range_in_the_loop_raises():
    table = ops.arange(COUNT - 20)
    with pytest.raises(IndexError):
        list(Dataset.range(COUNT).map(lambda n: table[n]).batch(10))


def test_a_tape_does_not_see_a_compiled_map():
    weight = deepkit.Variable(2.0)
    data = Dataset.from_tensor_slices(np.ones(COUNT, "float32")).map(lambda x: x * weight)
    with deepkit.GradientTape() as tape:
        total = weight * sum(ops.sum(each) for each in data.batch(50))
    assert tape.gradient(total, weight).item() == 2 * COUNT


def test_a_model_in_a_map_follows_training_elsewhere(rng):
    x = rng.random((4 * COUNT, 40), "float32")
    model = deepkit.Sequential([deepkit.Input((40,)), layers.Dense(40)])
    model.compile("sgd", "mse")
    data = Dataset.from_tensor_slices(x).batch(4).map(model)
    other = deepkit.jit(lambda: deepkit.random.normal(()))
    for unrelated_writes in (0, 1, 100):
        model.train_on_batch(x, x)
        for _ in range(unrelated_writes):
            other()
        found = joined(data)
        kernel, bias = (weight.numpy() for weight in model.weights)
        assert_close(found, x @ kernel + bias, 1e-5)


def where(n):
    time.sleep(0.001 * (int(n) % 3))
    return (
        n,
        threading.get_ident(),
        deepkit.random.uniform(()),
        layers.Dropout(0.5)(ops.ones(9), training=True),
    )


def test_threads_keep_the_order_and_the_draws():
    def one_pass(calls):
        utils.set_random_seed(1)
        rows = Dataset.range(80).map(where, calls).as_numpy_iterator()
        return [np.array(column) for column in zip(*rows, strict=True)]

    alone, together = one_pass(1), one_pass(4)
    assert together[0].tolist() == list(range(80))
    assert len(set(together[1]) - {threading.get_ident()}) > 1
    assert np.array_equal(alone[2], together[2]) and len(set(together[2])) == 80
    assert np.array_equal(alone[3], together[3])


@pytest.mark.parametrize("kind", ["numpy", "python", "generator", "layer", "iterator"])
def test_calls_that_share_a_state_stay_in_one_thread(kind):
    generator, layer, numbers = np.random.default_rng(0), layers.Dropout(0.5), itertools.count()
    draw = {
        "numpy": lambda: np.random.rand(),
        "python": lambda: random.random(),
        "generator": lambda: generator.random(),
        "layer": lambda: layer(ops.ones(2), training=True),
        "iterator": lambda: next(numbers),
    }[kind]
    data = Dataset.range(60).map(lambda n: (threading.get_ident(), draw()), 4)
    assert {int(thread) for thread, _ in data} == {threading.get_ident()}


def test_a_function_with_a_lock_runs_in_threads_from_its_first_call():
    three, lock, seen = threading.Barrier(3, timeout=20), threading.Lock(), []

    def square(n):
        three.wait()
        with lock:
            seen.append(int(n))
        return n * n

    assert [int(n) for n in Dataset.range(6).map(square, 3)] == [0, 1, 4, 9, 16, 25]
    assert sorted(seen) == list(range(6))


def test_a_few_elements_are_shared_out_too():
    def slow(n):
        time.sleep(0.05)
        return threading.get_ident()

    assert len({int(n) for n in Dataset.range(8).map(slow, 3)} - {threading.get_ident()}) > 1


def test_pillow_decodes_in_threads(tmp_path):
    for n in range(40):
        Image.new("L", (2, 2), n).save(tmp_path / f"{n:02}.png")

    def load(path):
        return np.asarray(Image.open(path.item()))[0, 0], threading.get_ident()

    data = Dataset.list_files(tmp_path / "*.png", shuffle=False).map(load, AUTOTUNE).batch(40)
    ((greys, places),) = data
    assert greys.tolist() == list(range(40)) and places[-1] != threading.get_ident()


@pytest.mark.parametrize("in_source", [False, True])
def test_an_error_comes_after_the_elements_before_it(in_source):
    def checked(n):
        time.sleep(0)
        return 1 // int(n != 37) * n

    source = Dataset.from_generator(lambda: map(checked if in_source else int, range(99)))
    seen, before = [], threading.active_count()
    with pytest.raises(ZeroDivisionError):
        seen.extend(int(n) for n in source.map(checked, 2))
    assert seen == list(range(37)) and threading.active_count() == before


def test_an_endless_pass_that_is_abandoned_leaves_no_thread():
    before = threading.active_count()
    assert len(list(Dataset.range(9).repeat().map(where, 2).take(30))) == 30
    assert threading.active_count() == before


def test_interleave_reads_in_threads_in_the_same_order():
    def rows(n):
        return Dataset.range(int(n) * 7).map(lambda k: (100 * n + k, threading.get_ident()))

    plain, threaded = (
        np.array(list(Dataset.range(9).interleave(rows, 3, 2, calls).as_numpy_iterator()))
        for calls in (None, 2)
    )
    assert plain[:, 0].tolist() == threaded[:, 0].tolist() and len(plain) == 7 * 36
    assert threading.get_ident() not in threaded[:, 1]


@pytest.mark.parametrize("calls", [0, -2, 1.5, "auto"])
def test_a_wrong_number_of_calls_is_named(calls):
    with pytest.raises((TypeError, ValueError), match="num_parallel_calls"):
        Dataset.range(3).map(abs, calls)


def test_a_prefetched_map_is_traced_once_for_all_passes(python_calls):
    data = Dataset.range(COUNT).map(lambda n: deepkit.random.normal(())).prefetch()
    passes = [[float(x) for x in data] for _ in range(3)]
    assert len({*itertools.chain(*passes)}) > 2.9 * COUNT and len(python_calls) == 1
