"""Every layer, loss, metric and optimizer, against Keras on the same numbers."""

import inspect

import jax
import keras
import numpy as np
import pytest

import deepkit
from deepkit import ops
from deepkit.core import nest
from tests.helpers import assert_close
from tests.oracle.table import as_numpy, assert_same_config, every, public_classes, rows

KINDS = {"LAYERS": "Layer", "LOSSES": "Loss", "METRICS": "Metric", "OPTIMIZERS": "Optimizer"}
NOT_BUILT = {"lora_rank", "lora_alpha", "quantization_config"}


def classes_of(kind):
    """Return our public classes that Keras has too."""
    ours, theirs = getattr(deepkit, kind.lower()), getattr(keras, kind.lower())
    found = public_classes(ours, getattr(ours, KINDS[kind]))
    return sorted((cls for cls in found if hasattr(theirs, cls.__name__)), key=str)


@pytest.mark.parametrize("kind", KINDS)
def test_every_public_class_is_in_the_table(kind):
    names = {cls.__name__ for cls in classes_of(kind)} - {"InputLayer", "Wrapper"}
    # Those that take states or text have rows of other kinds, and tests of their own.
    names -= {"Equalization"}  # which Keras can't put in a model: see test_augmentation.py
    others = rows("CELLS") + rows("ENCODERS")
    assert names - {case.name for case in rows(kind) + others} == set()


def arguments_of(cls):
    """Return the arguments' defaults by name, following `**kwargs` up through the base classes."""
    found = {}
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base):
            _, *parameters = inspect.signature(base.__init__).parameters.values()
            named = (p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
            found = {p.name: p.default for p in named} | found
            if not any(p.kind == p.VAR_KEYWORD for p in parameters):
                break
    return found


def positional(cls):
    _, *parameters = inspect.signature(cls.__init__).parameters.values()
    return [p for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]


@pytest.mark.parametrize(
    ("kind", "cls"), [(kind, cls) for kind in KINDS for cls in classes_of(kind)]
)
def test_arguments_and_defaults(kind, cls):
    theirs = positional(getattr(getattr(keras, kind.lower()), cls.__name__))
    order = [p.name for p in positional(cls)]
    assert order[: len(theirs)] == [p.name for p in theirs][: len(order)]
    ours = arguments_of(cls)
    for parameter in theirs:
        if parameter.name not in NOT_BUILT:
            default = ours[parameter.name]
            is_free = parameter.default is parameter.empty or parameter.name == "name"
            assert is_free or set(nest.leaves(default)) == set(nest.leaves(parameter.default))


def model_around(case, framework, arrays):
    layer = case.make(framework, framework.layers)
    inputs = [framework.Input(x.shape[1:], len(x), x.dtype.name) for x in arrays]
    is_apart = len(inputs) == 1 or "query" in inspect.signature(layer.call).parameters
    outputs = layer(*(inputs if is_apart else [inputs]), **case.call_kwargs)
    return layer, framework.Model(inputs if len(inputs) > 1 else inputs[0], outputs)


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype int64")  # by Keras' MixUp
@every("LAYERS")
def test_layer(case, rng):
    arrays = case.arrays(rng)
    x = arrays if len(arrays) > 1 else arrays[0]
    (layer, ours), (reference, theirs) = (model_around(case, f, arrays) for f in (deepkit, keras))
    assert_same_config(layer, reference)
    described = [[(w.name, tuple(w.shape), w.trainable) for w in m.weights] for m in (ours, theirs)]
    assert described[0] == described[1]
    assert [y.shape[1:] for y in ours.outputs] == [y.shape[1:] for y in theirs.outputs]
    weights = [
        rng.normal(size=w.shape) / 2 if w.trainable else rng.uniform(0.5, 1.5, w.shape)
        for w in theirs.weights
    ]
    ours.set_weights(weights)
    theirs.set_weights(weights)
    expected = as_numpy(theirs(x))
    assert_close(ours(x), expected, case.tol)
    assert_close(ours.predict_on_batch(x), expected, case.tol)
    if any(y.dtype.kind != "f" for y in nest.leaves(expected)):
        return

    training = not case.is_random
    targets = nest.map_leaves(lambda y: rng.normal(size=y.shape).astype("float32"), expected)
    floats = [place for place, array in enumerate(arrays) if array.dtype.kind == "f"]

    def with_floats(values):
        inputs = [dict(zip(floats, values, strict=True)).get(n, a) for n, a in enumerate(arrays)]
        return inputs if len(inputs) > 1 else inputs[0]

    def weighted(ys):
        return sum(
            (y * t).sum() for y, t in zip(nest.leaves(ys), nest.leaves(targets), strict=True)
        )

    def their_total(values, trained):
        others = [w.value for w in theirs.non_trainable_variables]
        return weighted(
            theirs.stateless_call(trained, others, with_floats(values), training=training)[0]
        )

    values = [ops.array(arrays[place]) for place in floats]
    with deepkit.GradientTape() as tape:
        tape.watch(values)
        total = weighted(ours(with_floats(values), training=training))
    gradients = tape.gradient(total, [values, ours.trainable_weights])
    # Rounding passes nothing back, where JAX passes zeros.
    gradients[0] = [0 * x if g is None else g for g, x in zip(gradients[0], values, strict=True)]
    trained = [w.value for w in theirs.trainable_variables]
    expected = jax.jit(jax.grad(their_total, (0, 1)))([arrays[n] for n in floats], trained)
    assert_close(gradients, expected, 10 * case.tol)

    if training and trained:
        ours.set_weights(weights)
        for framework, model in ((deepkit, ours), (keras, theirs)):
            losses = nest.map_leaves(lambda _: "mse", targets)
            model.compile(framework.optimizers.SGD(0.05, momentum=0.5), losses)
        for _ in range(3):
            got, wanted = (
                model.train_on_batch(x, targets, return_dict=True) for model in (ours, theirs)
            )
            assert_close(got["loss"], wanted["loss"], case.tol)
        assert_close(ours.get_weights(), theirs.get_weights(), case.tol)


@every("LOSSES")
def test_loss(case, rng):
    ours, theirs = case.make(deepkit, deepkit.losses), case.make(keras, keras.losses)
    y_true, y_pred = case.arrays(rng)
    assert ours.name == theirs.name
    assert_same_config(ours, theirs)
    weights = rng.uniform(size=len(y_true)).astype("float32")

    def results(loss, grad, y_true, y_pred):
        gradient = grad(lambda p: loss(y_true, p).sum())(y_pred)
        return loss(y_true, y_pred), loss(y_true, y_pred, weights), gradient

    expected = jax.jit(lambda *arrays: results(theirs, jax.grad, *arrays))(y_true, y_pred)
    for run in (results, deepkit.jit(results)):
        assert_close(run(ours, deepkit.grad, y_true, y_pred), expected, case.tol)


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype int64")  # in Keras' IoU
@every("METRICS")
def test_metric(case, rng):
    ours, theirs = case.make(deepkit, deepkit.metrics), case.make(keras, keras.metrics)
    if case.name != "MeanMetricWrapper":
        assert ours.name.rstrip("_0123456789") == theirs.name.rstrip("_0123456789")
        assert_same_config(ours, theirs)
    plain, weighted = case.arrays(rng), case.arrays(rng)
    batches = [(plain, None), (weighted, rng.uniform(size=len(weighted[0])).astype("float32"))]

    def results(metric, update, batches):
        metric.reset_state()
        for arrays, weights in batches:
            update(*arrays, sample_weight=weights)
            yield metric.result()

    def reference(batches):
        metric = case.make(keras, keras.metrics)
        return list(results(metric, metric.update_state, batches))

    try:  # JAX compiles one program far sooner than each of its ops
        expected = jax.jit(reference)(batches)
    except jax.errors.TracerBoolConversionError:
        expected = reference(batches)
    for update in (ours.update_state, deepkit.jit(ours.update_state)):
        assert_close(list(results(ours, update, batches)), expected, case.tol)


@every("OPTIMIZERS")
def test_optimizer(case, rng):
    ours, theirs = case.make(deepkit, deepkit.optimizers), case.make(keras, keras.optimizers)
    assert_same_config(ours, theirs)
    starts = [rng.normal(size=shape).astype("float32") for shape in ((3, 11), (4,))]
    weights, references = (
        [framework.Variable(x) for x in starts] for framework in (deepkit, keras)
    )
    compiled = deepkit.jit(lambda gradients: ours.apply(gradients, weights))
    for step in range(6):
        gradients = [rng.normal(size=x.shape).astype("float32") for x in starts]
        compiled(gradients) if step % 3 else ours.apply(gradients, weights)
        with jax.disable_jit():  # or the branches of Keras' loss scaling would leak their tracers
            theirs.apply([jax.numpy.asarray(g) for g in gradients], references)
        assert_close(weights, [np.asarray(w) for w in references], case.tol)
    assert_close(ours.variables, [np.asarray(v) for v in theirs.variables], case.tol)
