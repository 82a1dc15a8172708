"""What Keras 2 and TensorFlow let through, and Keras 3 doesn't."""

from __future__ import annotations

import math
import numbers
import os
import sys
from typing import Any

import numpy as np

import deepkit
from deepkit import layers, ops
from deepkit.compat import old_layers
from deepkit.compat.patching import around, wrapped
from deepkit.compat.tf.spelling import Shape
from deepkit.configs.configurable import is_built_in
from deepkit.core.aliases import Function, Nest
from deepkit.core.operand import Operand
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.data.elements import TensorSpec, check_shape
from deepkit.layers import calling
from deepkit.layers.shapes import parameters_of
from deepkit.symbolic import name_of

_STEPS = ("steps", "steps_per_epoch", "validation_steps")
_WORKERS = ("workers", "use_multiprocessing", "max_queue_size")


def install() -> None:
    defaults.counts_may_be_floats = True
    old_layers.install()
    for each in (_shapes, _slices, _flat_inputs, _old_arguments, _old_methods, _named_steps):
        each()


def _shapes() -> None:
    """Users' code gets shapes with `as_list`. deepkit's own keeps its plain tuples."""

    def for_caller(shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape if sys._getframe(2).f_code.co_filename.startswith(home) else Shape(shape)

    home, slot = deepkit.__path__[0] + os.sep, vars(Tensor)["shape"]
    Tensor.shape = property(lambda x: for_caller(slot.__get__(x)), slot.__set__)  # type: ignore[assignment,misc]
    for cls in (deepkit.Variable, deepkit.KerasTensor, deepkit.data.RaggedTensor):
        cls.shape = property(  # type: ignore[assignment]
            lambda x: for_caller(vars(x)["shape"]), lambda x, shape: vars(x).update(shape=shape)
        )
    Operand.get_shape = lambda x: Shape(x.shape)  # type: ignore[assignment]
    Operand.set_shape = lambda x, shape: check_shape(x.shape, TensorSpec(shape))  # type: ignore[assignment]

    @around(calling, "shapes_for")
    def shapes_for(find: Function, layer: Any, method: Function, *args: Any) -> list[Nest]:
        shapes = find(layer, method, *args)
        return shapes if is_built_in(type(layer)) else [*map(_as_shapes, shapes)]


def _as_shapes(shapes: Nest) -> Nest:
    if isinstance(shapes, dict):
        return {key: _as_shapes(each) for key, each in shapes.items()}
    if isinstance(shapes, tuple) and all(isinstance(size, int | None) for size in shapes):
        return Shape(shapes)
    return type(shapes)(map(_as_shapes, shapes)) if type(shapes) in (list, tuple) else shapes


def _slices() -> None:
    """`v[0].assign(x)`. Tensors have no room to say where they are from, so the latest is noted."""
    latest: list[Any] = [None, None, None]

    @around(deepkit.Variable, "__getitem__")
    def sliced(take: Function, variable: deepkit.Variable, index: Any) -> Tensor:
        latest[:] = part, _, _ = take(variable, index), variable, index
        return part

    def assign(part: Tensor) -> Function:
        noted, variable, index = latest
        if part is not noted:
            raise AttributeError(
                "A tensor can't be assigned to. For a part of a variable, write `v[0].assign(x)`."
            )

        def write(value: TensorLike) -> deepkit.Variable:
            variable.assign(ops.set_item(variable, index, value))
            return variable

        return write

    Tensor.assign = property(assign)  # type: ignore[assignment]


def _flat_inputs() -> None:
    """A model that begins with Dense takes `(n,)` as n samples of one number."""
    prepare = calling.prepare.dispatch(deepkit.Sequential)

    @calling.prepare.register(deepkit.Sequential)
    def _(model: deepkit.Sequential, args: Any, kwargs: Any) -> None:
        is_flat = not model.built and args and getattr(args[0], "ndim", 0) == 1
        if is_flat and isinstance(next(iter(model.layers), None), layers.Dense):
            args = (ops.expand_dims(args[0], -1), *args[1:])
        prepare(model, args, kwargs)


def _old_arguments() -> None:
    def loop(
        run: Function,
        model: Any,
        *args: Any,
        workers: int | None = None,
        use_multiprocessing: bool | None = None,
        max_queue_size: int | None = None,
        **options: Any,
    ) -> Any:
        # Steps such as `len(x) / 32` went on until they were reached.
        options |= {x: math.ceil(options[x]) for x in _STEPS if isinstance(options.get(x), float)}
        data = args[0] if args else options.get("x")
        for name, value in zip(
            _WORKERS, (workers, use_multiprocessing, max_queue_size), strict=True
        ):
            if value is not None and isinstance(data, deepkit.utils.PyDataset):
                setattr(data, name, value)  # for any other data they changed no result
        return run(model, *args, **options)

    for name in ("fit", "evaluate", "predict"):
        around(deepkit.Model, name)(loop)

    @around(layers.InputLayer, "__init__")
    def start(run: Function, layer: Any, *args: Any, **options: Any) -> None:
        """`Input(784)` meant `Input((784,))`."""
        args = (*map(_as_tuple, args[:1]), *args[1:])
        options |= {x: _as_tuple(options[x]) for x in ("shape", "input_shape") if x in options}
        run(layer, *args, **options)

    def build(run: Function, layer: Any, *args: Any, **shapes: Any) -> None:
        """Its first argument may be called `input_shape`, whatever the layer calls it."""
        if not args and "input_shape" in shapes.keys() - parameters_of(run):
            args = (shapes.pop("input_shape"),)
        run(layer, *args, **shapes)

    @around(calling, "as_build")
    def as_build(wrap: Function, method: Function) -> Function:
        return wrapped(wrap(method), build)

    for cls in {base for x in (layers.LSTM, layers.Bidirectional) for base in x.__mro__[:-1]}:
        if "build" in vars(cls) and "input_shape" not in parameters_of(vars(cls)["build"]):
            around(cls, "build")(build)


def _as_tuple(shape: Any) -> Any:
    return (shape,) if isinstance(shape, numbers.Integral) else shape


def _named_steps() -> None:
    """Each step of a data set takes a `name`, which only labels TensorFlow's graph."""

    def step(run: Function, *args: Any, name: str | None = None, **options: Any) -> Any:
        return run(*args, **options)

    for title, method in [*vars(cls := deepkit.data.Dataset).items()]:
        if callable(method) and not title.startswith("_"):
            new = wrapped(getattr(cls, title), step)
            setattr(cls, title, staticmethod(new) if isinstance(method, staticmethod) else new)


def _old_methods() -> None:
    model: Any = deepkit.Model

    def fit_generator(
        self: Any, generator: Any, steps_per_epoch: Any = None, epochs: int = 1, **options: Any
    ) -> Any:
        return self.fit(generator, steps_per_epoch=steps_per_epoch, epochs=epochs, **options)

    def evaluate_generator(self: Any, generator: Any, steps: Any = None, **options: Any) -> Any:
        return self.evaluate(generator, steps=steps, **{"verbose": 0} | options)

    def predict_generator(self: Any, generator: Any, steps: Any = None, **options: Any) -> Any:
        return self.predict(generator, steps=steps, **{"verbose": 0} | options)

    def predict_proba(self: Any, x: Nest, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
        return self.predict(x, batch_size, verbose)

    def predict_classes(self: Any, x: Nest, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
        scores = self.predict(x, batch_size, verbose)
        return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")

    def minimize(self: Any, loss: Any, var_list: Any, tape: Any = None) -> None:
        if callable(loss):
            with tape or deepkit.GradientTape() as tape:
                loss = loss()
        elif tape is None:
            raise ValueError("`minimize` needs a function that gives the loss, or else a `tape`.")
        variables = list(var_list() if callable(var_list) else var_list)
        self.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    for each in (
        fit_generator,
        evaluate_generator,
        predict_generator,
        predict_proba,
        predict_classes,
    ):
        setattr(model, each.__name__, each)
    model.input_names = property(lambda self: [*map(name_of, self.inputs)])
    deepkit.Optimizer.minimize = minimize  # type: ignore[assignment]
