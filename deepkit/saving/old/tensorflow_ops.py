"""TensorFlow's functions, with its argument names and defaults, in terms of deepkit's ops.

`FUNCTIONS` is keyed by the names in `TFOpLambda` layers. The names that start with "raw_ops." are
the graph nodes in `TensorFlowOpLayer`s, which get inputs in order and attributes by name.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import Axes
from deepkit.core.aliases import Function
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.conversion import as_tensor
from deepkit.saving.old.stand_ins import resize_from_corner
from deepkit.saving.old.writers import unsupported
from deepkit.symbolic import operation


def _require(function: str, **arguments: tuple[object, ...]) -> None:
    """Each argument is its value, and then the values that are supported."""
    for name, (value, *known) in arguments.items():
        if value not in known:
            raise unsupported(f"`tf.{function}` with `{name}={value!r}`")


def _of_one(op: Function) -> Function:
    return lambda x: op(x)


def _of_two(op: Function) -> Function:
    return lambda x, y: op(x, y)


def _reduction(op: Function) -> Function:
    return lambda x, axis=None, keepdims=False: op(x, axis, keepdims=bool(keepdims))


def _mean(x: Tensor, axis: Axes | None, keepdims: bool) -> Tensor:
    mean = ops.mean(x, axis, keepdims=keepdims)
    return ops.cast(mean, x.dtype) if x.dtype.kind in "iu" else mean


def _running(op: Function, start: int) -> Function:
    def running(x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
        axis %= x.ndim
        x = ops.flip(x, axis) if reverse else x
        if exclusive:
            widths = [(int(each == axis), 0) for each in range(x.ndim)]
            x = ops.pad(x, widths, constant_values=start)[*[slice(None)] * axis, :-1]
        return ops.flip(op(x, axis), axis) if reverse else op(x, axis)

    return running


def _get_item(x: TensorLike, slice_spec: object) -> Tensor:
    parts = slice_spec if isinstance(slice_spec, (list, tuple)) else [slice_spec]
    ends = ("start", "stop", "step")
    return ops.get_item(x, tuple(slice(*map(p.get, ends)) if type(p) is dict else p for p in parts))


def _strided_slice(
    x: TensorLike,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int] | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    def part(n: int) -> object:
        if (ellipsis_mask | new_axis_mask) >> n & 1:
            return ... if ellipsis_mask >> n & 1 else None
        if shrink_axis_mask >> n & 1:
            return begin[n]
        start, stop = (
            None if begin_mask >> n & 1 else begin[n],
            None if end_mask >> n & 1 else end[n],
        )
        return slice(start, stop, strides[n] if strides else None)

    return ops.get_item(x, tuple(map(part, range(len(begin)))))


def _slice(x: TensorLike, begin: Sequence[int], size: Sequence[int]) -> Tensor:
    pairs = zip(begin, size, strict=True)
    return ops.get_item(x, tuple(slice(at, None if n == -1 else at + n) for at, n in pairs))


def _split(
    x: Tensor, num_or_size_splits: int | list[int], axis: int = 0, num: int | None = None
) -> list[Tensor]:
    sizes = num_or_size_splits
    if isinstance(sizes, int):
        return ops.split(x, sizes, axis)
    _require("split", num=(num, None, len(sizes)))
    # The part of size -1 takes the rest, so the cuts after it are counted from the end.
    rest = sizes.index(-1) if -1 in sizes else len(sizes) - 1
    from_end = [-cut for cut in itertools.accumulate(sizes[:rest:-1])]
    return ops.split(x, [*itertools.accumulate(sizes[:rest]), *reversed(from_end)], axis)


def _pad(
    x: Tensor, paddings: list[list[int]], mode: str = "CONSTANT", constant_values: float = 0
) -> Tensor:
    value = constant_values if mode.upper() == "CONSTANT" else None
    return ops.pad(x, paddings, mode.lower(), value)


def _gather(
    params: Any, indices: TensorLike, axis: int | None = None, batch_dims: int = 0
) -> Tensor:
    _require("gather", batch_dims=(batch_dims, 0))
    return ops.take(params, indices, axis or 0)


def _one_hot(
    indices: Tensor,
    depth: int,
    on_value: float | None = None,
    off_value: float | None = None,
    axis: int | None = None,
    dtype: str | None = None,
) -> Tensor:
    hot = ops.one_hot(indices, depth, -1 if axis is None else axis, dtype)
    if on_value is None and off_value is None:
        return hot
    chosen = ops.where(hot > 0, 1 if on_value is None else on_value, off_value or 0)
    return chosen if dtype is None else ops.cast(chosen, dtype)


def _matmul(
    a: Tensor,
    b: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Tensor:
    a = ops.swapaxes(a, -1, -2) if transpose_a or adjoint_a else a
    return ops.matmul(a, ops.swapaxes(b, -1, -2) if transpose_b or adjoint_b else b)


def _norm(x: Tensor, ord: Any = "euclidean", axis: Any = None, keepdims: bool = False) -> Tensor:
    if ord in ("euclidean", "fro") or (ord == 2 and not isinstance(axis, list)):
        return ops.sqrt(ops.sum(ops.square(x), axis, keepdims=bool(keepdims)))
    if axis is None:  # TensorFlow then takes any tensor as one vector
        whole = ops.norm(ops.ravel(x), ord)
        return ops.reshape(whole, (1,) * x.ndim) if keepdims else whole
    return ops.norm(x, ord, tuple(axis) if isinstance(axis, list) else axis, bool(keepdims))


def _l2_normalize(x: Tensor, axis: Axes | None = None, epsilon: float = 1e-12) -> Tensor:
    return x * ops.rsqrt(ops.maximum(ops.sum(ops.square(x), axis, keepdims=True), epsilon))


def _sort(x: Tensor, axis: int = -1, direction: str = "ASCENDING") -> Tensor:
    return ops.sort(x, axis) if direction == "ASCENDING" else ops.flip(ops.sort(x, axis), axis)


def _argsort(x: Tensor, axis: int = -1, direction: str = "ASCENDING") -> Tensor:
    return ops.argsort(x if direction == "ASCENDING" else -x, axis)


def _resize(
    images: Tensor,
    size: Sequence[int],
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Tensor:
    methods = ("bilinear", "nearest", "bicubic", "lanczos3", "lanczos5")
    _require(
        "image.resize",
        method=(method, *methods),
        preserve_aspect_ratio=(preserve_aspect_ratio, False),
    )
    return ops.image.resize(images, size, method, antialias, data_format="channels_last")


def _resize_node(method: str) -> Function:
    def resize(
        x: Tensor, size: list[int], align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Tensor:
        _require("image.resize", align_corners=(align_corners, False))
        if method == "bilinear" and not half_pixel_centers:
            return resize_from_corner(resize_from_corner(x, 1, size[0]), 2, size[1])
        _require("image.resize", half_pixel_centers=(half_pixel_centers, True))
        return _resize(x, size, method)

    return resize


def _on_images(name: str, op: Function) -> Function:
    def rearrange(x: Tensor, block_size: int, data_format: str = "NHWC") -> Tensor:
        _require(name, data_format=(data_format, "NHWC"))
        return op(x, block_size, "channels_last")

    return rearrange


def _bias_add(x: Tensor, bias: TensorLike, data_format: str | None = None) -> Tensor:
    is_first = (data_format or "").startswith("NC")
    return ops.add(x, ops.reshape(bias, (-1, *[1] * (x.ndim - 2))) if is_first else bias)


def _select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """TensorFlow 1's `where`, in which a vector chooses among rows."""
    if (extra := max(getattr(each, "ndim", 0) for each in (x, y)) - condition.ndim) > 0:
        condition = condition[..., *[None] * extra]
    return ops.where(condition, x, y)


def _along(op: Function, default: int) -> Function:
    return lambda x, axis=None: op(x, default if axis is None else axis)


def _named(prefix: str, names: str) -> dict[str, Function]:
    """Read words such as "exp" or "asin=arcsin": TensorFlow's name, and deepkit's if it differs."""
    pairs = (word.partition("=") for word in names.split())
    return {prefix + theirs: getattr(ops, ours or theirs) for theirs, _, ours in pairs}


_UNARY = (
    _named(
        "math.",
        """abs ceil cos cosh erf erfc erfinv exp expm1 floor lgamma log log1p log_sigmoid
        logical_not negative reciprocal round rsqrt sigmoid sign sin sinh softplus sqrt square tan
        tanh acos=arccos acosh=arccosh asin=arcsin asinh=arcsinh atan=arctan atanh=arctanh
        is_finite=isfinite is_inf=isinf is_nan=isnan rint=round""",
    )
    | _named("nn.", "elu relu relu6 selu softsign sigmoid softplus tanh")
    | _named("linalg.", "cholesky det inv logdet")
    | _named("", "identity=copy stop_gradient")
    | _named(
        "raw_ops.",
        """Abs=abs Acos=arccos Asin=arcsin Atan=arctan Ceil=ceil Cos=cos Elu=elu Erf=erf Exp=exp
        Floor=floor Identity=copy IsFinite=isfinite IsInf=isinf IsNan=isnan Tan=tan Log=log
        Log1p=log1p LogSoftmax=log_softmax LogicalNot=logical_not Neg=negative OnesLike=ones_like
        Reciprocal=reciprocal Relu=relu Relu6=relu6 Round=round Rsqrt=rsqrt Selu=selu
        Sigmoid=sigmoid Sign=sign Sin=sin Softmax=softmax Softplus=softplus Softsign=softsign
        Sqrt=sqrt Square=square StopGradient=stop_gradient Tanh=tanh ZerosLike=zeros_like""",
    )
)
_BINARY = (
    _named(
        "math.",
        """add divide divide_no_nan equal greater greater_equal less less_equal logical_and
        logical_or logical_xor maximum minimum multiply not_equal subtract
        floordiv=floor_divide floormod=mod mod pow=power truediv=divide""",
    )
    | _named("bitwise.", "bitwise_and bitwise_or bitwise_xor left_shift right_shift")
    | _named("", "realdiv=divide compat.v1.floor_div=floor_divide")
    | _named("__operators__.", "add")
    | _named(
        "raw_ops.",
        """Add=add AddV2=add BroadcastTo=broadcast_to DivNoNan=divide_no_nan Equal=equal
        ExpandDims=expand_dims FloorDiv=floor_divide FloorMod=mod Greater=greater
        GreaterEqual=greater_equal Less=less LessEqual=less_equal LogicalAnd=logical_and
        LogicalOr=logical_or Maximum=maximum Minimum=minimum Mul=multiply NotEqual=not_equal
        Pad=pad Pow=power RealDiv=divide Reshape=reshape ReverseV2=flip Sub=subtract Tile=tile
        Transpose=transpose""",
    )
)
_REDUCTIONS = _named(
    "math.",
    """reduce_all=all reduce_any=any reduce_logsumexp=logsumexp reduce_max=max reduce_min=min
    reduce_prod=prod reduce_std=std reduce_sum=sum reduce_variance=var""",
) | {"math.reduce_mean": _mean}
_NODE_REDUCTIONS = _named("raw_ops.", "All=all Any=any Max=max Min=min Prod=prod Sum=sum") | {
    "raw_ops.Mean": _mean
}

_BY_NAMES: dict[str, Function] = {
    "__operators__.eq": lambda x, other: ops.equal(x, other),
    "__operators__.ne": lambda x, other: ops.not_equal(x, other),
    "__operators__.getitem": _get_item,
    "argsort": _argsort,
    "broadcast_to": lambda x, shape: ops.broadcast_to(x, shape),
    "cast": lambda x, dtype: ops.cast(x, dtype),
    "clip_by_value": lambda x, clip_value_min, clip_value_max: ops.clip(
        x, clip_value_min, clip_value_max
    ),
    "concat": lambda values, axis: ops.concatenate(values, axis),
    "convert_to_tensor": lambda x, dtype=None: ops.copy(x) if dtype is None else ops.cast(x, dtype),
    "dtypes.saturate_cast": lambda x, dtype: ops.saturate_cast(x, dtype),
    "expand_dims compat.v1.expand_dims": lambda x, axis: ops.expand_dims(x, axis),
    "fill raw_ops.Fill": lambda dims, value: ops.full(dims, value),
    "gather compat.v1.gather raw_ops.GatherV2": _gather,
    "image.hsv_to_rgb": lambda x: ops.image.hsv_to_rgb(x, "channels_last"),
    "image.resize": _resize,
    "image.rgb_to_grayscale": lambda x: ops.image.rgb_to_grayscale(x, "channels_last"),
    "image.rgb_to_hsv": lambda x: ops.image.rgb_to_hsv(x, "channels_last"),
    "keras.backend.batch_flatten": operation(lambda x: as_tensor(x).reshape(x.shape[0], -1)),
    "linalg.cross": lambda a, b: ops.cross(a, b),
    "linalg.matmul raw_ops.MatMul": _matmul,
    "linalg.trace": lambda x: ops.trace(x, 0, -2, -1),
    "math.add_n": lambda inputs: sum(inputs[1:], inputs[0]),
    "math.argmax raw_ops.ArgMax": _along(ops.argmax, 0),
    "math.argmin raw_ops.ArgMin": _along(ops.argmin, 0),
    "math.atan2 raw_ops.Atan2": lambda y, x: ops.arctan2(y, x),
    "math.count_nonzero": lambda x, axis=None, keepdims=False, dtype="int64": ops.cast(
        ops.count_nonzero(x, axis, bool(keepdims)), dtype
    ),
    "math.cumprod raw_ops.Cumprod": _running(ops.cumprod, 1),
    "math.cumsum raw_ops.Cumsum": _running(ops.cumsum, 0),
    "math.l2_normalize linalg.l2_normalize": _l2_normalize,
    "math.squared_difference raw_ops.SquaredDifference": lambda x, y: ops.square(
        ops.subtract(x, y)
    ),
    "math.top_k raw_ops.TopKV2": lambda x, k=1, sorted=True: ops.top_k(x, k, sorted),
    "nn.bias_add raw_ops.BiasAdd": _bias_add,
    "nn.depth_to_space compat.v1.nn.depth_to_space raw_ops.DepthToSpace": _on_images(
        "nn.depth_to_space", ops.depth_to_space
    ),
    "nn.gelu": lambda x, approximate=False: ops.gelu(x, approximate),
    "nn.leaky_relu raw_ops.LeakyRelu": lambda x, alpha=0.2: ops.leaky_relu(x, alpha),
    "nn.log_softmax compat.v1.nn.log_softmax": _along(ops.log_softmax, -1),
    "nn.moments compat.v1.nn.moments": lambda x, axes, keepdims=False: ops.moments(
        x, axes, bool(keepdims)
    ),
    "nn.silu nn.swish": lambda x, beta=1.0: ops.silu(x) if beta == 1 else x * ops.sigmoid(beta * x),
    "nn.softmax compat.v1.nn.softmax": _along(ops.softmax, -1),
    "nn.space_to_depth compat.v1.nn.space_to_depth raw_ops.SpaceToDepth": _on_images(
        "nn.space_to_depth", ops.space_to_depth
    ),
    "norm compat.v1.norm": _norm,
    "one_hot raw_ops.OneHot": _one_hot,
    "ones": lambda shape, dtype="float32": ops.ones(shape, dtype),
    "ones_like compat.v1.ones_like": lambda x, dtype=None: ops.ones_like(x, dtype),
    "pad compat.v1.pad raw_ops.MirrorPad": _pad,
    "range raw_ops.Range": lambda start, limit=None, delta=1, dtype=None: ops.arange(
        start, limit, delta, dtype
    ),
    "repeat": lambda x, repeats, axis=None: ops.repeat(x, repeats, axis),
    "reshape": lambda x, shape: ops.reshape(x, shape),
    "reverse": lambda x, axis: ops.flip(x, axis),
    "roll raw_ops.Roll": lambda x, shift, axis: ops.roll(x, shift, axis),
    "shape compat.v1.shape raw_ops.Shape": lambda x: np.array(x.shape),
    "slice raw_ops.Slice": _slice,
    "sort": _sort,
    "split": _split,
    "squeeze compat.v1.squeeze": lambda x, axis=None: ops.squeeze(x, None if axis == [] else axis),
    "stack": lambda values, axis=0: ops.stack(values, axis),
    "strided_slice raw_ops.StridedSlice": _strided_slice,
    "tensordot": lambda a, b, axes: ops.tensordot(a, b, axes),
    "tile": lambda x, multiples: ops.tile(x, multiples),
    "transpose compat.v1.transpose": lambda x, perm=None: ops.transpose(x, perm),
    "unstack raw_ops.Unpack": lambda x, num=None, axis=0: ops.unstack(x, num, axis),
    "where raw_ops.SelectV2": lambda condition, x, y: ops.where(condition, x, y),
    "zeros": lambda shape, dtype="float32": ops.zeros(shape, dtype),
    "zeros_like compat.v1.zeros_like": lambda x, dtype=None: ops.zeros_like(x, dtype),
    "raw_ops.AddN": lambda first, *others: sum(others, first),
    "raw_ops.BatchMatMul raw_ops.BatchMatMulV2": lambda a, b, adj_x=False, adj_y=False: _matmul(
        a, b, adj_x, adj_y
    ),
    "raw_ops.Cast": lambda x, DstT: ops.cast(x, DstT),
    "raw_ops.ConcatV2": lambda *inputs: ops.concatenate(inputs[:-1], inputs[-1]),
    "raw_ops.Einsum": lambda *inputs, equation: ops.einsum(equation, *inputs),
    "raw_ops.Pack": lambda *inputs, axis=0: ops.stack(inputs, axis),
    "raw_ops.PadV2": lambda x, paddings, value: _pad(x, paddings, constant_values=value),
    "raw_ops.ResizeBilinear compat.v1.image.resize_bilinear": _resize_node("bilinear"),
    "raw_ops.ResizeBicubic": _resize_node("bicubic"),
    "raw_ops.ResizeNearestNeighbor": _resize_node("nearest"),
    "raw_ops.Select compat.v1.where": _select,
    "raw_ops.Split": lambda axis, x, num_split: _split(x, num_split, axis),
    "raw_ops.SplitV": lambda x, sizes, axis, num_split: _split(x, sizes, axis, num_split),
    "raw_ops.Squeeze": lambda x, squeeze_dims=(): ops.squeeze(x, squeeze_dims or None),
}

FUNCTIONS: dict[str, Function] = {
    **{name: _of_one(op) for name, op in _UNARY.items()},
    **{name: _of_two(op) for name, op in _BINARY.items()},
    **{name: _reduction(op) for name, op in _REDUCTIONS.items()},
    **{f"compat.v1.{name}": _reduction(op) for name, op in _REDUCTIONS.items()},
    **{
        name: lambda x, axis, keep_dims=False, op=op: op(x, axis, keepdims=keep_dims)
        for name, op in _NODE_REDUCTIONS.items()
    },
    **{name: function for names, function in _BY_NAMES.items() for name in names.split()},
}

# Arguments that change no number: names, checks, hints for speed, and the width of indices.
_IDLE_NAMES = """name validate_indices incompatible_shape_error a_is_sparse b_is_sparse grad_a
    grad_b grad_x grad_y conjugate stable optimize layout dtype_hint out_type output_type index_type
    N T TI Taxis Tidx Tindices Tlen Tmultiples Tpaddings Tparams Tperm Tshape Tshift Tdim Index SrcT
    Truncate _cloned _output_shapes"""
IDLE = frozenset(_IDLE_NAMES.split())
