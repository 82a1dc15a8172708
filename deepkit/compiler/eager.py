"""Large eager ops as kernels of their own, where NumPy would take several times as long."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.compiler.backends import ON_CPU, Program, make_program
from deepkit.core.aliases import Params
from deepkit.core.devices import HOST_ARRAYS
from deepkit.core.dtypes import BOOL, FLOAT, INT, DType
from deepkit.core.levels import outside_levels
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Shape, Tensor, innermost
from deepkit.core.tracer import Tracer

# For each op, from how many elements on (in operands and result) a kernel repays its making.
# Functions such as `exp` aren't here: their last digit would depend on the size of the array.
_WINDOWS = ("conv", "conv_input_grad", "conv_kernel_grad", "max_pool", "winning_tap", "fold")
_LOOPS = ("add", "subtract", "multiply", "relu", "where", "greater", "equal", "sum")
_WORTH_IT = dict.fromkeys(_WINDOWS, 2**18) | dict.fromkeys(_LOOPS, 2**19) | {"matmul": 2**17}
# After a product, BLAS' threads spin beside ours. Only a huge one is fast enough to make up for it.
_LEFT_TO_BLAS = 2**22


@functools.lru_cache(maxsize=128)
def _program(primitive: Primitive, *operands: tuple[Shape, DType], **params: Any) -> Program | None:
    with outside_levels():
        with Tracer() as tracer:
            graph = tracer.graph([primitive(*(tracer.argument(*x) for x in operands), **params)])
        elements = graph.outputs[0].size + sum(math.prod(shape) for shape, _ in operands)
        is_huge = primitive.name == "matmul" and elements > _LEFT_TO_BLAS
        if is_huge or elements < _WORTH_IT[primitive.name]:
            return None
        program = make_program(graph, [], [], ON_CPU)
    return program if getattr(program, "is_one_stretch", False) else None


def by_kernel(primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Tensor | None:
    """Return the op's result, or None if NumPy is as fast."""
    if primitive.name not in _WORTH_IT:
        return None
    arrays = [*map(innermost, operands)]
    for array in arrays:
        if not isinstance(array, HOST_ARRAYS) or array.dtype not in (FLOAT, INT, BOOL):
            return None
        if primitive.name in _LOOPS and not np.asarray(array).flags.c_contiguous:
            return None
    program = _program(primitive, *((x.shape, x.dtype) for x in operands), **params)
    return None if program is None else program.run(arrays)[0]
