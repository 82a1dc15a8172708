"""Placeholders for the functional API, and the calls that connect them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np

from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import STRING, DTypeLike, as_dtype
from deepkit.core.errors import TracedValueError, refuse_unbuilt, say_where, short_traceback
from deepkit.core.operand import Operand
from deepkit.core.tensor import mask_of
from deepkit.core.tracer import Tracer
from deepkit.core.watched import Watched
from deepkit.symbolic.trials import BATCH, Sizes, Trials

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_call_numbers = itertools.count()


class PlaceholderError(TypeError, ValueError):
    """A placeholder was used where numbers are needed."""


class KerasTensor(Operand):
    """A placeholder for the data that will flow through a functional model. None is any size.

    >>> layers.Dense(4)(deepkit.Input((3,))).shape
    (None, 4)
    """

    sparse = ragged = False
    _if_long: KerasTensor | None = None  # what it is if slices such as `x[:, :10]` are full

    def __init__(
        self,
        shape: Iterable[Any],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        *,
        sparse: bool = False,
        ragged: bool = False,
    ) -> None:
        refuse_unbuilt("sparse or ragged tensors", sparse=sparse, ragged=ragged)
        dtype = dtype if isinstance(dtype, np.dtype) else as_dtype(dtype)
        is_text = dtype.kind in "US"  # NumPy's text of a fixed width
        if not isinstance(shape, Iterable):
            raise ValueError(f"A placeholder's `shape` must be a tuple, but got {shape!r}.")
        self.shape, self.dtype, self.name = tuple(shape), STRING if is_text else dtype, name
        self._call: Call | None = None  # the call that gave this placeholder
        self._mask: KerasTensor | None = None

    def _read(self, *unused: Any, **unused_too: Any) -> NoReturn:
        raise PlaceholderError(
            f"{self!r} is a placeholder in a model's definition and holds no numbers. Pass it to "
            "layers and to `deepkit.ops` only; other code belongs in a layer's `call` method."
        )

    __array__ = __bool__ = __float__ = __int__ = __iter__ = numpy = _read

    @property
    def _keras_mask(self) -> KerasTensor | None:
        """The placeholder of its mask. Asking for that makes it a step that a model can repeat."""
        if self._mask is not None and self._mask._call is None:
            Call(mask_of, (self,), {}, self._mask)
        return self._mask

    @_keras_mask.deleter
    def _keras_mask(self) -> None:
        self._mask = None

    @property
    def _keras_history(self) -> tuple[Any, int, int]:
        """Keras' name for where it comes from: the layer, which of its calls, and which output."""
        if self._call is None:
            raise AttributeError("This placeholder comes from no layer.")
        books = getattr(self._call.function, "__deepkit__", None)
        place = next(n for n, output in enumerate(self._call.outputs) if output is self)
        return self._call.function, books.calls.index(self._call) if books else 0, place

    def __repr__(self) -> str:
        return f"<KerasTensor shape={self.shape}, dtype={self.dtype}>"


@dataclass(eq=False)
class Call(Watched, sealed=True):
    """One use of a layer or an op on placeholders. A functional model replays these."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    number: int = field(default_factory=lambda: next(_call_numbers))

    def __post_init__(self) -> None:
        self.inputs = placeholders((self.args, self.kwargs))
        self.outputs = placeholders(self.result)
        for output in self.outputs:
            output._call = self


def call_of(placeholder: KerasTensor) -> Call | None:
    """Return the call that gave a placeholder."""
    return placeholder._call


def source_of(placeholder: KerasTensor) -> Any:
    """Return the layer or op that gave a placeholder, or None."""
    return placeholder._call.function if placeholder._call else None


def input_layer_of(placeholder: KerasTensor) -> Any:
    """Return the layer behind an `Input`, or None for any other placeholder."""
    return source_of(placeholder) if placeholder._call and not placeholder._call.inputs else None


def inputs_behind(tensor: KerasTensor) -> list[KerasTensor]:
    """Return the `Input`s that a placeholder was computed from."""
    met: dict[KerasTensor, bool] = {}
    waiting = [tensor]
    while waiting:
        if (x := waiting.pop()) not in met:
            earlier = call.inputs if (call := call_of(x)) else []
            met[x] = not earlier
            waiting += reversed(earlier)
    return [x for x, is_input in met.items() if is_input]


def name_of(placeholder: KerasTensor) -> str:
    """Return the name of the layer or op that gave a placeholder."""
    source = source_of(placeholder)
    return getattr(source, "name", None) or getattr(source, "__name__", "tensor")


def placeholders(arguments: Any) -> list[KerasTensor]:
    """Return the placeholders anywhere in a nest."""
    return [leaf for leaf in nest.leaves(arguments) if isinstance(leaf, KerasTensor)]


def infer_result(
    function: Function, args: Any, kwargs: dict[str, Any], op_name: str | None = None
) -> Nest:
    """Return placeholders for what `function` gives, by tracing it at a few sizes for each None."""
    leaves, structure = nest.flatten((args, kwargs))
    shapes = [x.shape for x in placeholders(leaves)]
    known = {size for shape in shapes for size in shape}

    def attempt(sizes: Sizes) -> tuple[list[Any], nest.Structure]:
        remaining = iter(sizes)
        with Tracer(trial_size=sizes[-1]) as tracer:  # its graph and its writes are thrown away
            args, kwargs = nest.unflatten(
                structure, [_stand_in(tracer, x, remaining) for x in leaves]
            )
            results = nest.flatten(function(*args, **kwargs))
        known.update(size for variable in tracer.reads for size in variable.shape)
        return results

    axes = [axis for shape in shapes for axis, size in enumerate(shape) if size is None]
    hints = [*(size for shape in shapes for size in shape if size), *_numbers_in(leaves)]
    trials = Trials(attempt, axes, hints, bool(op_name) or any(s and s[0] for s in shapes))
    try:
        if not trials.search():
            raise _explained(trials.first_error, shapes)
    except TracedValueError as error:
        error.add_note("If it must, give the layer a `compute_output_shape` method.")
        raise
    # Rounding and clipping can give one size for both usual trials. No input or weight has that.
    outputs = placeholders(_in_common(trials))
    doubts = {
        (axis, n) for y in outputs for axis, n in enumerate(y.shape) if n not in known | {None}
    }
    if axes and any(any(axes) or axis == 0 for axis, _ in doubts):
        trials.go_far()
    result = _in_common(trials)
    if op_name == "get_item" and axes:
        trials.go_short()
        result = _with_long(_in_common(trials), result)
    if any(x._if_long is not None for x in placeholders(leaves)):
        with contextlib.suppress(ValueError, IndexError):
            long = [x if getattr(x, "_if_long", None) is None else x._if_long for x in leaves]
            _with_long(result, infer_result(function, *nest.unflatten(structure, long)))
    return result


def _numbers_in(leaves: list[Any]) -> list[int]:
    parts = [(x.start, x.stop, x.step) if isinstance(x, slice) else x for x in leaves]
    return [abs(x) for x in nest.leaves(parts) if type(x) is int][:16]


def _stand_in(tracer: Tracer, leaf: Any, sizes: Iterator[int]) -> Any:
    if not isinstance(leaf, KerasTensor):
        return leaf
    tensor = tracer.argument(tuple(next(sizes) if n is None else n for n in leaf.shape), leaf.dtype)
    tensor._mask = None
    if (mask := leaf._mask) is not None:
        own = (tensor.shape[axis] if axis < leaf.ndim else 1 for axis in range(mask.ndim))
        shape = tuple(its if n is None else n for n, its in zip(mask.shape, own, strict=True))
        tensor._mask = tracer.argument(shape, mask.dtype)
    return tensor


def _in_common(trials: Trials) -> Nest:
    """Return placeholders with None where the trials' results differ in size."""
    (_, structure), *others = results = list(trials.results.values())
    if any(other != structure for _, other in others):
        raise ValueError(
            "The number of results depends on a size that is None. Give that size to `Input`."
        )
    return nest.unflatten(structure, map(_generalize, *(leaves for leaves, _ in results)))


def _generalize(*results: Any) -> Any:
    if not isinstance(results[0], Operand):
        return results[0]
    columns = zip(*(result.shape for result in results), strict=True)
    shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in columns)
    placeholder = KerasTensor(shape, results[0].dtype)
    placeholder._mask = _generalize(*map(mask_of, results))
    return placeholder


def _with_long(result: Nest, if_long: Nest) -> Nest:
    for output, long in zip(placeholders(result), placeholders(if_long), strict=True):
        output._if_long = None if long.shape == output.shape else long
    return result


def assume_full_slices(arguments: Any) -> bool:
    """Give placeholders the sizes that their slices ask for. Say whether that changed any."""
    unsure = [(x, x._if_long) for x in placeholders(arguments) if x._if_long is not None]
    for x, long in unsure:
        x.shape, x._if_long = long.shape, None
    return bool(unsure)


def _explained(error: Exception, shapes: list[tuple[Any, ...]]) -> Exception:
    """Add a note if the message speaks of a size that only stood in for a None."""
    shows_length = any(None in shape[1:] for shape in shapes) and re.search(r"\b240\b", str(error))
    if shows_length or any(None in s and str((BATCH, *s[1:])) in str(error) for s in shapes):
        error.add_note(
            "To find the output's shape, None was tried as 2 for the batch and as 240 for other "
            "axes, and then as other sizes. If an axis has only one right size, give it to `Input`."
        )
    return error


def operation(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Let a public op take placeholders too, and so become a step of a functional model."""

    @functools.wraps(function)
    def op(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except PlaceholderError:
            if not placeholders((args, kwargs)):
                raise
        return Call(op, args, kwargs, _result_of_op(function, args, kwargs)).result

    return op


@short_traceback
def _result_of_op(function: Function, args: Any, kwargs: dict[str, Any]) -> Nest:
    try:
        return infer_result(function, args, kwargs, function.__name__)
    except ValueError as error:
        shapes = " and ".join(str(x.shape) for x in placeholders((args, kwargs)))
        say_where(error, f"In `{function.__name__}`, on inputs of shape {shapes}")
        raise
