"""Schedules, initializers, regularizers, constraints, callbacks and all names, against Keras."""

import inspect
import json

import jax
import keras
import numpy as np
import pytest

import deepkit
from tests.helpers import assert_close, randn
from tests.oracle.table import Case, assert_same_config, public_classes

SCHEDULES = [
    Case("ExponentialDecay", 0.1, 4, 0.5),
    Case("ExponentialDecay", 0.1, 4, 0.5, True),
    Case("InverseTimeDecay", 0.1, 4, 0.5),
    Case("InverseTimeDecay", 0.1, 4, 0.5, True),
    Case("PolynomialDecay", 0.1, 9),
    Case("PolynomialDecay", 0.1, 4, 0.01, 2.0, True),
    Case("PiecewiseConstantDecay", [3, 7], [0.3, 0.2, 0.1]),
    Case("CosineDecay", 0.1, 9, 0.2),
    Case("CosineDecay", 0.01, 9, 0.2, warmup_target=0.1, warmup_steps=4),
    Case("CosineDecayRestarts", 0.1, 3, 1.7, 0.8, 0.1),
    Case("CosineDecayRestarts", 0.1, 4, 1.0),
]
EXACT_INITIALIZERS = [
    Case("Zeros"),
    Case("Ones"),
    Case("Constant", 0.3),
    Case("Identity", 2.0),
    Case("STFT"),
    Case("STFT", "imag", "hamming", "spectrum", True),
]
RANDOM_INITIALIZERS = [
    *(Case(who + how) for who in ("Glorot", "He", "Lecun") for how in ("Normal", "Uniform")),
    Case("HeNormal", 1, [0], [1, 2]),
    Case("RandomNormal", 1.0, 2.0),
    Case("RandomUniform"),
    Case("TruncatedNormal", 1.0, 2.0),
    Case("VarianceScaling", 3.0, "fan_out", "untruncated_normal"),
    Case("Orthogonal", 2.0),
]
ON_WEIGHTS = {
    "regularizers": [
        Case("L1"),
        Case("L2", 0.3),
        Case("L1L2", 0.2, 0.3),
        Case("OrthogonalRegularizer"),
        Case("OrthogonalRegularizer", 0.3, "columns"),
    ],
    "constraints": [
        Case("NonNeg"),
        Case("MaxNorm"),
        Case("UnitNorm", 1),
        Case("MinMaxNorm", 1.0, 1.5, 0.7, [0, 1]),
    ],
}
NOT_BUILT = {
    "callbacks": "OrbaxCheckpoint RemoteMonitor",
}
MODULES = ["losses", "metrics", "optimizers", "optimizers.schedules", "callbacks"]
MODULES += ["initializers", "regularizers", "constraints"]


def both(path):
    found = [deepkit, keras]
    for name in path.split("."):
        found = [getattr(each, name) for each in found]
    return found


def pair(case, path):
    """Make ours and Keras', having checked that each reads what the other serializes."""
    modules = both(path)
    ours, theirs = case.make(deepkit, modules[0]), case.make(keras, modules[1])
    assert_same_config(ours, theirs)
    for reader, writer, written, like in ((*modules, theirs, ours), (*modules[::-1], ours, theirs)):
        assert type(reader.deserialize(writer.serialize(written))) is type(like)
    return ours, theirs


def cases(rows):
    return pytest.mark.parametrize("case", rows, ids=[case.name for case in rows])


@pytest.mark.parametrize("path", MODULES)
def test_every_name_of_keras_exists_with_its_arguments(path):
    ours, theirs = both(path)
    names = {name for name in vars(theirs) if name[0] != "_"}
    assert names - set(ours.__all__) == set(NOT_BUILT.get(path, "").split())
    for name in names & set(ours.__all__):
        mine, reference = getattr(ours, name), getattr(theirs, name)
        is_in_table = inspect.isclass(mine) and path in ("losses", "metrics", "optimizers")
        if callable(mine) and not is_in_table and name != "serialize":
            given, wanted = (
                [p for p in inspect.signature(each).parameters.values() if p.kind != p.VAR_KEYWORD]
                for each in (
                    getattr(mine, "__init__", None) if inspect.isclass(mine) else mine,
                    reference,
                )
            )
            given = [p for p in given if p.name != "self" and p.kind != p.VAR_POSITIONAL]
            assert [p.name for p in given][: len(wanted)] == [p.name for p in wanted], name
            for got, expected in zip(given, wanted, strict=False):
                assert expected.default in (expected.empty, got.default), (name, got)


@pytest.mark.parametrize(
    "path", ["losses", "metrics", "initializers", "regularizers", "constraints"]
)
def test_every_string_of_keras_means_the_same(path):
    ours, theirs = both(path)
    for name, entry in getattr(keras.src, path).ALL_OBJECTS_DICT.items():
        try:
            reference = theirs.get(name)
        except TypeError:  # it needs arguments
            continue
        found = ours.get(name)
        if inspect.isfunction(found) and not inspect.isfunction(reference):
            assert found.__name__ == reference.name, name  # `compile` makes a metric of it
        else:
            assert getattr(found, "__name__", type(found).__name__) == entry.__name__, name


def test_every_class_has_a_case():
    tables = {"initializers": EXACT_INITIALIZERS + RANDOM_INITIALIZERS, **ON_WEIGHTS}
    for path, rows in {"optimizers.schedules": SCHEDULES, **tables}.items():
        ours, theirs = both(path)
        names = {cls.__name__ for cls in public_classes(ours, object) if "__call__" in dir(cls)}
        bases = {"Initializer", "Regularizer", "Constraint", "LearningRateSchedule"}
        assert names & set(vars(theirs)) - bases == {case.name for case in rows}


@cases(SCHEDULES)
def test_schedule(case):
    ours, theirs = pair(case, "optimizers.schedules")
    steps, compiled = np.arange(25, dtype="int32"), deepkit.jit(ours)
    expected = np.asarray(jax.jit(jax.vmap(theirs))(steps))
    assert_close(np.array([ours(int(step)) for step in steps]), expected, 1e-6)
    assert_close(np.array([compiled(step) for step in steps]), expected, 1e-6)


@cases(EXACT_INITIALIZERS)
def test_exact_initializer(case):
    ours, theirs = pair(case, "initializers")
    shape = (8, 1, 5) if case.name == "STFT" else (3, 4)
    assert_close(ours(shape), jax.jit(lambda: theirs(shape))())


@cases(RANDOM_INITIALIZERS)
def test_random_initializer(case):
    """Two samples of 24,000 from one distribution exceed these bounds less than once in 10**6."""
    got, expected = (np.sort(each((4, 100, 60)), None) for each in pair(case, "initializers"))
    shares = np.searchsorted(expected, got) / got.size
    assert np.abs(shares - np.arange(got.size) / got.size).max() < 0.03
    assert got.std() == pytest.approx(expected.std(), rel=0.04)


def test_a_constant_array_as_keras_saves_it():
    saved = json.dumps(keras.initializers.serialize(keras.initializers.Constant(np.eye(2))))
    assert_close(deepkit.initializers.deserialize(json.loads(saved))((2, 2)), np.eye(2))


@pytest.mark.parametrize(("path", "case"), [(p, c) for p, rows in ON_WEIGHTS.items() for c in rows])
def test_regularizer_or_constraint(path, case, rng):
    (ours, theirs), w = pair(case, path), randn(rng, 4, 3)
    expected = jax.jit(lambda w: (theirs(w), jax.grad(lambda w: theirs(w).sum())(w)))(w)
    assert_close((ours(w), deepkit.grad(lambda w: ours(w).sum())(w)), expected)


@pytest.mark.parametrize("name", ["Dice", "Tversky"])
def test_overlap_of_a_whole_batch(name, rng):
    arrays = rng.uniform(size=(2, 3, 4, 4, 1)).astype("float32")
    ours, theirs = (getattr(module, name)() for module in both("losses"))
    assert_close(ours(*arrays), jax.jit(theirs)(*arrays))


def test_a_function_as_keras_serializes_it():
    for path in ("losses", "metrics"):
        ours, theirs = both(path)
        described = keras.saving.serialize_keras_object(theirs.mean_squared_error)
        assert ours.deserialize(described) is ours.mean_squared_error


def test_watchers_and_the_log_follow_keras_through_random_curves(rng, tmp_path):
    def run(framework, values, patience, cooldown, delta):
        model, kit = framework.Sequential(), framework.callbacks
        model.compile(framework.optimizers.SGD(1.0), "mse")
        model.stop_training = False
        watchers = [
            kit.ReduceLROnPlateau("loss", 0.5, patience, 0, "min", delta, cooldown, 0.125),
            kit.EarlyStopping("loss", delta, 2 * patience, start_from_epoch=cooldown),
            kit.CSVLogger(tmp_path / "log.csv"),
        ]
        hooks = kit.CallbackList(watchers, model=model)
        hooks.on_train_begin()
        for epoch, value in enumerate(values):
            if not model.stop_training:
                hooks.on_epoch_end(epoch, {"loss": value})
        hooks.on_train_end()
        return (tmp_path / "log.csv").read_bytes()

    for _ in range(30):
        values = (rng.normal(size=20) - np.arange(20) / 4).tolist()
        options = *rng.integers(0, 4, 2).tolist(), rng.choice([0, 0.3])
        assert run(deepkit, values, *options) == run(keras, values, *options)
