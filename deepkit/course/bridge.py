"""Lets a student's NumPy functions take part in deepkit's training."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from deepkit.autodiff.custom import define_op
from deepkit.core.aliases import Function
from deepkit.core.devices import to_host


def as_op(forward: Function, backward: Function | None = None) -> Function:
    """Make an op, for use in layers and losses, out of functions on NumPy arrays.

    `forward(*inputs)` returns an array, or several. `backward(upstream, *inputs)` gets the gradient
    of the result, and returns those of the first inputs; the others, such as labels, get none.
    Results take the first input's dtype. To find their shapes, both are also tried on ones.

    >>> from deepkit import course
    >>> cube = course.as_op(lambda x: x**3, lambda upstream, x: upstream * 3 * x**2)
    >>> deepkit.value_and_grad(cube)(2.0)
    (Tensor(8.), Tensor(12.))
    """
    name = getattr(forward, "__name__", "forward")

    def refuse(*_: Any) -> NoReturn:
        lacking = "gradient" if backward is None else "second derivative"
        raise TypeError(
            f"`{name}` has no {lacking}, since deepkit can't look into NumPy's code. "
            "`as_op(forward, backward)` gives a first derivative, and `deepkit.ops` gives all."
        )

    if backward is None:
        return define_op(name, _on_host(forward), vjp=refuse)
    backward_op = define_op(f"{name}_backward", _on_host(backward), vjp=refuse)

    def pull_back(upstream: Any, result: Any, *inputs: Any) -> list[Any]:
        shares = backward_op(upstream, *inputs)
        given = list(shares) if isinstance(shares, tuple) else [shares]
        return given + [None] * (len(inputs) - len(given))

    return define_op(name, _on_host(forward), vjp=pull_back)


def _on_host(function: Function) -> Function:
    """NumPy slips into float64 easily, and a GPU's arrays aren't NumPy's."""

    def run(*arrays: Any) -> Any:
        result, dtype = function(*map(to_host, arrays)), arrays[0].dtype
        if isinstance(result, (tuple, list)):
            return tuple(np.asarray(part, dtype) for part in result)
        return np.asarray(result, dtype)

    return run
