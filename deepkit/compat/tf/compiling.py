"""`tf.function`, and the loops and branches that go with it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

from deepkit import ops
from deepkit.compat.tf.spelling import Names, functions
from deepkit.compiler.jit import Compiled, run
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import DTypeLike, as_dtype
from deepkit.core.levels import is_tracing
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import Watched
from deepkit.data.elements import TensorSpec, check_shape


class _Settings(Watched):
    is_eager = False


_settings = _Settings()


class _Function(Compiled):
    """`deepkit.jit`, which also converts its arguments to an `input_signature`."""

    def __init__(self, func: Function, input_signature: Any) -> None:
        super().__init__(func, getattr(func, "__name__", type(func).__name__).lstrip("_"))
        functools.update_wrapper(self, func, updated=())
        self.python_function, self.input_signature = func, input_signature

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.input_signature is not None:
            bound = inspect.signature(self.python_function).bind(*args, **kwargs)
            names = [name for name in bound.arguments if name != "self"]
            for name, spec in zip(names, self.input_signature, strict=False):
                bound.arguments[name] = _conforming(bound.arguments[name], spec)
            args, kwargs = bound.args, bound.kwargs
        return run(self, args, kwargs, eagerly=_settings.is_eager)

    def get_concrete_function(self, *examples: Any) -> _Function:
        """Return the function for arguments like these tensors or specs."""
        specs = [TensorSpec(each.shape, each.dtype) for each in examples]
        return _Function(self.python_function, specs or self.input_signature)


def function(
    func: Function | None = None,
    input_signature: Any = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    *,
    experimental_compile: bool | None = None,
    experimental_relax_shapes: bool | None = None,
) -> Any:
    """The other arguments choose how TensorFlow compiles. deepkit gives the same results anyway."""
    if func is None:
        return functools.partial(function, input_signature=input_signature)
    return _Function(func, input_signature)


def _conforming(value: Any, spec: Any) -> Any:
    if isinstance(spec, dict):
        return {key: _conforming(value[key], part) for key, part in spec.items()}
    if not isinstance(spec, TensorSpec):
        return type(spec)(_conforming(*pair) for pair in zip(value, spec, strict=True))
    tensor = ops.convert_to_tensor(value, spec.dtype)
    check_shape(tensor.shape, spec)
    return tensor


class TensorArray:
    """A list of tensors. As in a graph of TensorFlow's, go on with what `write` returns."""

    def __init__(
        self,
        dtype: DTypeLike,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        *,
        element_shape: Any = None,
        name: str | None = None,
    ) -> None:
        self.dtype, self.dynamic_size, self.element_shape = dtype, dynamic_size, element_shape
        self._clears = clear_after_read is None or clear_after_read
        self._items: list[Tensor | None] = [None] * int(0 if size is None else size)

    def write(self, index: Any, value: TensorLike) -> Self:
        index, value = int(index), ops.convert_to_tensor(value, self.dtype)
        check_shape(value.shape, TensorSpec(self.element_shape))
        if index < 0 or (index >= len(self._items) and not self.dynamic_size):
            raise IndexError(f"There is no place {index}. Pass a `size`, or `dynamic_size=True`.")
        self._items += [None] * (index + 1 - len(self._items))
        self._items[index], self.element_shape = value, value.shape
        return self

    def read(self, index: Any) -> Tensor:
        item = self._at(int(index))
        if self._clears and not is_tracing():
            self._items[int(index)] = None
        return item

    def _at(self, index: int) -> Tensor:
        item = self._items[index]
        return ops.zeros(self.element_shape or (), self.dtype) if item is None else item

    def size(self) -> Tensor:
        return ops.convert_to_tensor(len(self._items))

    def stack(self) -> Tensor:
        return self.gather(range(len(self._items)))

    def gather(self, indices: Any) -> Tensor:
        items = [self._at(int(index)) for index in indices]
        return (
            ops.stack(items) if items else ops.zeros((0, *(self.element_shape or ())), self.dtype)
        )

    def concat(self) -> Tensor:
        return ops.concatenate([*map(self._at, range(len(self._items)))])

    def unstack(self, value: TensorLike) -> Self:
        for index, row in enumerate(ops.convert_to_tensor(value)):
            self.write(index, row)
        return self


def while_loop(
    cond: Function, body: Function, loop_vars: Any, *, maximum_iterations: int | None = None
) -> Nest:
    if not any(isinstance(leaf, TensorArray) for leaf in nest.leaves(loop_vars)):
        return ops.while_loop(cond, body, loop_vars, maximum_iterations)
    state, rounds = loop_vars, 0
    while (maximum_iterations is None or rounds < maximum_iterations) and cond(*state):
        state, rounds = body(*state), rounds + 1
    return type(loop_vars)(state)


def map_fn(
    fn: Function, elems: Nest, dtype: Nest = None, *, fn_output_signature: Nest = None
) -> Nest:
    """The last two arguments say what `fn` returns, which is checked."""
    result, wanted = ops.map(fn, elems), fn_output_signature or dtype
    if wanted is None:
        return result
    spec = wanted if isinstance(wanted, TensorSpec) else None
    dtypes = [spec.dtype] if spec else nest.leaves(wanted)
    for part, each in zip(nest.leaves(result), dtypes, strict=True):
        if part.dtype != as_dtype(each):
            raise TypeError(f"`fn` returns {part.dtype}, but {each} was announced.")
    return result


def scan(
    fn: Callable[[Any, Any], Any], elems: Nest, initializer: Nest = None, *, reverse: bool = False
) -> Nest:
    def step(state: Nest, row: Nest) -> tuple[Nest, Nest]:
        return (new := fn(state, row)), new

    if initializer is not None:
        return ops.scan(step, initializer, elems, reverse=reverse)[1]
    rows = ops.convert_to_tensor(elems)[:: -1 if reverse else 1]
    return ops.concatenate([rows[:1], ops.scan(step, rows[0], rows[1:])[1]])[
        :: -1 if reverse else 1
    ]


def _run_functions_eagerly(run_eagerly: bool) -> None:
    _settings.is_eager = bool(run_eagerly)


NAMES: Names = {
    "tf": {
        **functions(
            cond=lambda pred, true_fn, false_fn: ops.cond(pred, true_fn, false_fn),
            map_fn=map_fn,
            scan=scan,
            switch_case=lambda branch_index, branch_fns: ops.switch(branch_index, branch_fns),
            vectorized_map=lambda fn, elems: ops.vectorized_map(fn, elems),
            while_loop=while_loop,
        ),
        "TensorArray": TensorArray,
        "executing_eagerly": lambda: not is_tracing(),
        "function": function,
    },
    "tf.config": {
        "experimental_run_functions_eagerly": _run_functions_eagerly,
        "functions_run_eagerly": lambda: _settings.is_eager,
        "run_functions_eagerly": _run_functions_eagerly,
    },
}
