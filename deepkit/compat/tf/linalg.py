"""`tf.linalg`."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.compat.tf.spelling import Names, functions
from deepkit.configs.arguments import Axes
from deepkit.core.tensor import Tensor, TensorLike


def matmul(
    a: TensorLike, b: TensorLike, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    return ops.matmul(
        ops.swapaxes(a, -2, -1) if transpose_a else a, ops.swapaxes(b, -2, -1) if transpose_b else b
    )


def norm(
    tensor: TensorLike, ord: Any = "euclidean", axis: Axes = None, keepdims: Any = None
) -> Tensor:
    """Without an axis, all elements count as one vector."""
    order = None if ord == "euclidean" else ord
    if axis is not None:
        return ops.norm(tensor, order, axis, bool(keepdims))
    length = ops.norm(ops.ravel(tensor), order)
    return length.reshape((1,) * ops.ndim(tensor)) if keepdims else length


def band_part(input: TensorLike, num_lower: int, num_upper: int) -> Tensor:
    x = input if num_lower < 0 else ops.triu(input, -num_lower)
    return ops.convert_to_tensor(x) if num_upper < 0 else ops.tril(x, num_upper)


def global_norm(t_list: Any) -> Tensor:
    return ops.sqrt(sum(ops.sum(ops.square(each)) for each in t_list if each is not None))


def clip_by_global_norm(
    t_list: Any, clip_norm: TensorLike, use_norm: TensorLike = None
) -> tuple[list[Tensor | None], Tensor]:
    length = global_norm(t_list) if use_norm is None else use_norm
    scale = clip_norm / ops.maximum(length, clip_norm)
    return [None if each is None else each * scale for each in t_list], length


def svd(tensor: TensorLike, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """Return `s, u, v`, where NumPy has `u, s, v.T`."""
    if not compute_uv:
        return ops.svd(tensor, compute_uv=False)
    u, s, v = ops.svd(tensor, full_matrices)
    return s, u, ops.swapaxes(v, -2, -1)


_PRODUCTS = functions(
    einsum=lambda equation, *inputs: ops.einsum(equation, *inputs),
    eye=lambda num_rows, num_columns=None, *, dtype="float32": ops.eye(
        num_rows, num_columns, 0, dtype
    ),
    matmul=matmul,
    norm=norm,
    tensordot=lambda a, b, axes: ops.tensordot(a, b, axes),
)


_LINEAR_ALGEBRA = functions(
    band_part=band_part,
    cholesky=lambda input: ops.cholesky(input),
    det=lambda input: ops.det(input),
    diag=lambda diagonal: (
        ops.expand_dims(diagonal, -1) * ops.eye(ops.shape(diagonal)[-1], dtype=ops.dtype(diagonal))
    ),
    diag_part=lambda input: ops.diagonal(input, 0, -2, -1),
    eigh=lambda tensor: ops.eigh(tensor),
    global_norm=global_norm,
    inv=lambda input: ops.inv(input),
    pinv=lambda a: ops.pinv(a),
    qr=lambda input, full_matrices=False: ops.qr(input, "complete" if full_matrices else "reduced"),
    svd=svd,
    matrix_transpose=lambda a: ops.swapaxes(a, -2, -1),
    matvec=lambda a, b: ops.matmul(a, ops.expand_dims(b, -1))[..., 0],
    solve=lambda matrix, rhs: ops.solve(matrix, rhs),
    trace=lambda x: ops.trace(x, 0, -2, -1),
)


NAMES: Names = {
    "tf": _PRODUCTS | functions(clip_by_global_norm=clip_by_global_norm),
    "tf.linalg": _LINEAR_ALGEBRA | _PRODUCTS,
}
