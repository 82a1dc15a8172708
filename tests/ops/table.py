"""Sample calls of every public op. `test_table.py` and the oracle's `test_ops.py` run them all."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from deepkit.core import nest

INF, NAN = np.inf, np.nan


class Floats:
    """Random floats, by which the op is differentiated and over which it is mapped."""

    def __init__(self, *shape, within=(-2, 2), plus=0):
        self.shape, self.within, self.plus = shape, within, plus

    def draw(self, rng):
        return np.asarray(rng.uniform(*self.within, self.shape) + self.plus)


F = Floats
Positive = functools.partial(Floats, within=(0.5, 3))
Unit = functools.partial(Floats, within=(0.1, 0.9))


def matrix(*shape, scale=1):
    """Matrices whose singular values are well apart, and which are positive definite if square."""
    diagonal = np.eye(*shape[-2:]) * np.arange(1, shape[-1] + 1)
    return Floats(*shape, within=(-0.2 * abs(scale), 0.2 * abs(scale)), plus=scale * diagonal)


def ints(*values, dtype="int32"):
    return np.array(values, dtype)


@dataclass
class Case:
    name: str
    args: tuple
    kwargs: dict
    then: Any  # reduces the result to what is unique about it
    eager: bool  # whether the op reads its operands' numbers

    def draw(self, rng, dtype="float64"):
        leaves = nest.leaves((self.args, self.kwargs))
        return [x.draw(rng).astype(dtype) for x in leaves if isinstance(x, Floats)]

    def call(self, op, point, convert=np.array):
        """Call `op` with `point` in the place of the random floats."""
        values = iter(point)

        def fill(x):
            if isinstance(x, np.ndarray):
                return convert(x)
            return next(values) if isinstance(x, Floats) else x

        args, kwargs = nest.map_leaves(fill, (self.args, self.kwargs))
        return nest.leaves(self.then(op(*args, **kwargs)))


CASES = []


def case(names, *args, then=lambda y: y, eager=False, **kwargs):
    CASES.extend(Case(name, args, kwargs, then, eager) for name in names.split())


def find(module, name):
    return functools.reduce(getattr, name.split("."), module)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


# Elementwise
case("abs negative sign square cbrt copy exp exp2 exp10 expm1 erf erfc i0 fabs", F(2, 3))
case("sin cos tan sinh cosh tanh arctan arcsinh deg2rad rad2deg", F(2, 3))
case("sinc", F(5, within=(-0.4, 0.4)))
case("sqrt rsqrt reciprocal log log2 log10 log1p lgamma", Positive(2, 3))
case("arcsin arccos arctanh erfinv", Unit(2, 3))
case("arccosh", Positive(2, 3, plus=1))
case("floor ceil trunc round round_half_away", np.array([-2.5, -1.5, -0.2, 0.5, 1.7, 3.0]))
case("round", F(6), decimals=1)
case("round", ints(15, 25, -15, 14, 26), decimals=-1)
case("add subtract multiply maximum minimum arctan2 hypot copysign", F(2, 3), F(3))
case("logaddexp logaddexp2", F(2, 3), F(3))
case("divide divide_no_nan floor_divide mod fmod", F(2, 3), Positive(3))
case("floor_divide mod fmod gcd lcm", ints([12], [-7], [0]), ints(3, -4, 18))
case("power float_power gammainc", Positive(2, 3), Positive(3))
case("clip", F(2, 3), -1, 1)
case("fmax fmin", F(3, plus=np.array([0, NAN, 0])), F(3))
case("heaviside", np.array([-1.0, 0.0, 2.0]), F(3))
case("ldexp", F(3), ints(-4, 0, 5))
case("nextafter", np.array([1.0, 0.0]), np.array([2.0, 0.0]))
case("nan_to_num", F(4, plus=np.array([0, NAN, INF, -INF])), nan=1.0, posinf=2.0, neginf=3.0)
case("isnan isfinite isinf isposinf isneginf signbit", np.array([0, -0.0, -1, NAN, INF, -INF]))
case("isclose allclose", np.array([1, 1.1, INF, NAN]), np.array([1 + 1e-6, 1, INF, NAN]))
case("isclose", np.array([1, NAN, INF]), np.array([1.1, NAN, -INF]), atol=0.2, equal_nan=True)
case("equal not_equal less less_equal greater greater_equal", ints(1, 2, 3), 2)
case("logical_and logical_or logical_xor", ints([0], [2]), ints(0, 1))
case("bitwise_and bitwise_or bitwise_xor left_shift right_shift", ints([-12], [10]), ints(1, 3))
case("logical_not bitwise_not", ints(0, 5))
case("where", np.array([True, False, True]), F(2, 3), F(3))
case("select", [np.array([True, False, False]), np.array([True, True, False])], [F(3), F(3)], 7)
case("cast saturate_cast", F(4, within=(0, 200)), "uint8")
case("saturate_cast", np.array([-1e12, -3.7, 1e12]), "int32")
case("view", ints([1, -2], [300, 4], dtype="int16"), "int32")
case("view", ints(1, 2**30), "float32")
case("saturate_cast", ints(-300, 5, 300), "int8")

# Making tensors
case("array convert_to_tensor zeros_like ones_like empty_like", F(2, 3))
case("stop_gradient", ints(1, 2))
case("zeros ones empty", (2, 3))
case("full", (2, 3), 7.0)
case("full_like", F(2, 3), 7.0)
case("arange", 1, 10, 4)
case("eye tri", 3, 4, k=1)
case("identity bartlett blackman hamming hanning", 5)
case("kaiser", 5, 2.0)
case("one_hot multi_hot", ints([0, 2, 2], [1, 3, -1]), 4)
case("one_hot", ints([0, 2, 2], [1, 3, 3]), 4, axis=0)
case("linspace logspace geomspace", Unit(2), Positive(2), 4, axis=1)
case("linspace", -1.0, 2.0, 4, endpoint=False, retstep=True)
case("meshgrid", F(2), F(3), F(4))
case("meshgrid", F(2), F(3), indexing="ij")
case("vander", F(3), 4)

# Shapes
case("shape ndim size ravel fliplr flipud transpose flip unstack", F(2, 3))
case("reshape", F(2, 3), (-1, 2))
case("expand_dims squeeze flip", F(2, 1, 3), 1)
case("transpose", F(2, 3, 4), (1, 2, 0))
case("moveaxis swapaxes", F(2, 3, 4), 0, -1)
case("broadcast_to tile", F(3, 1), (2, 3, 2))
case("repeat roll", F(2, 3), 2, axis=1)
case("repeat", F(3), ints(2, 0, 1), eager=True)
case("roll", F(3, 4), (1, -5), axis=(0, 1))
case("roll rot90", F(2, 3), 3)
case("rot90", F(2, 3, 4), 1, (2, 1))
case("concatenate stack", [F(2, 3), F(2, 3)], axis=-1)
case("hstack vstack dstack column_stack", [F(3), F(3)])
case("append", F(2, 3), F(2))
case("split array_split", F(2, 4), 2, axis=1)
case("array_split", F(7), 3)
case("hsplit vsplit dsplit", F(2, 3, 2), [1])
case("pad", F(2, 3), [(1, 0), (2, 1)], constant_values=5.0)
case("pad", F(2, 3), [(1, 0), (2, 1)], mode="reflect")
case("rearrange", F(2, 3, 4), "b t (h d) -> h (t b) d", h=2)
case("tril triu", F(2, 3, 4), k=1)
case("diag diagflat", F(3), k=-1)
case("diag", F(3, 4), k=2)
case("diagonal trace", F(4, 2, 3), -1, 0, 2)
case("space_to_depth depth_to_space", F(1, 4, 2, 8), 2)
case("space_to_depth depth_to_space", F(1, 8, 2, 4), 2, data_format="channels_first")

# Picking and updating
case("take take_along_axis", F(2, 3), ints([2, 2], [0, -1]), axis=1)
case("get_item", F(3, 4), (ints(0, 2, 0), slice(None, None, -2)))
case("set_item add_item", F(3, 4), (slice(1, None), -1), F(2))
case("set_item add_item", F(3, 4), ints(2, 0), F(4))
case("slice", F(4, 5), [1, 2], [2, -1])
case("slice", F(4, 5), ints(1, -3), [2, 3])
case("slice_update", F(4, 5), [1, 2], F(2, 3))
case("slice_update", F(4, 5), ints(1, 2), F(2, 3))
case("scatter", ints([0, 1], [2, 0], [0, 1]), F(3, 2), (3, 2, 2))
case("scatter_update", F(3, 2), ints([2], [0]), F(2, 2))
for reduction in ("add", "max", "min"):
    case("scatter_update", F(3, 2), ints([2, 1], [2, 1]), F(2), reduction=reduction)
case("scatter_update", ints(2, 3), ints([1], [1]), ints(5, 7), reduction="mul")
case("segment_sum segment_max segment_min", F(6, 2), ints(1, 0, 1, -1, 1, 5), 2)
case("segment_prod", ints(2, 3, 4, 5, 6), ints(2, 0, 2, -1, 2), 4)

# Reducing, sorting and counting
case("sum mean var std max min prod ptp logsumexp median", F(2, 3, 3), axis=(0, 2), keepdims=True)
case("argmax argmin cumsum cumprod sort argsort diff trapezoid", F(5, 2), axis=0)
case("prod cumprod cumsum", F(2, 3))
case("any all count_nonzero", ints([0, 1, 2], [0, 0, 3]), axis=0)
case("moments", F(2, 3, 4), axes=[0, 2])
case("average", F(2, 3), axis=0, weights=Positive(2))
case("trapezoid", F(2, 4), F(4))
case("diff", F(2, 5), 2)
case("cov corrcoef", F(3, 5))
for method in ("linear", "lower", "higher", "midpoint", "nearest"):
    case("quantile", F(2, 6), [0.0, 0.25, 0.75], axis=1, method=method)
case("percentile", F(2, 6), 30.0)
GAPS = np.array([[0, NAN, 0, 0], [NAN, 0, NAN, 0]])
case("nansum nanprod nanmax nanmin nanmean nanvar nanstd nanmedian", F(2, 4, plus=GAPS), axis=1)
case("nanargmax nanargmin nancumsum nancumprod", F(2, 4, plus=GAPS), axis=1)
case("nanquantile nanpercentile", F(2, 4, plus=GAPS), 0.25, axis=1)
case("nanmax nanargmin nanmean median", np.array([[NAN, NAN], [1, 2]]), axis=1)
case("argpartition", F(5), 2, then=lambda order: order[2])
case("top_k", F(2, 5), 3)
case("top_k", ints(1, 3, 3, 1), 3)
case("in_top_k", ints(0, 2, 1), np.array([[1.0, 2, 3], [2, 2, 2], [1, 2, 3]]), 2)
case("searchsorted", np.array([1.0, 2, 2, 4]), np.array([[0.0, 2], [3, 9]]), side="right")
case("digitize", np.array([0.0, 1, 1.5, 3]), np.array([1.0, 2, 3]))
case("digitize", np.array([0.0, 1, 1.5, 3]), np.array([3.0, 2, 1]))
case("bincount", ints([1, 3, 1], [0, 0, 3]), weights=F(2, 3), minlength=5, eager=True)
case("histogram", F(20), bins=4, range=(-1, 1), then=lambda y: (y[0] * 1.0, y[1]))
case("histogram", F(20), bins=3, then=lambda y: (y[0] * 1.0, y[1]))
case("isin", ints([1, 2], [3, 9]), ints(3, 0, 1))
case("nonzero where", ints([1, 0], [2, 3]), eager=True)
case("unique", ints([3, 1], [3, 0]), True, True, True, True, eager=True)
case("unique", ints([3, 1], [0, 0], [3, 1]), axis=0, size=3, fill_value=9, eager=True)
case("unravel_index", ints(5, 22), (2, 3, 4))
case("associative_scan", lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (F(6), F(6)), True)

# Products and linear algebra
case("matmul dot", F(2, 3, 4), F(2, 4, 2))
case("inner outer vdot kron cross cdist", F(2, 3), F(2, 3))
case("cross", F(2, 4), F(3, 4), axis=0)
case("tensordot", F(2, 3, 4), F(4, 2, 2), axes=[[2, 0], [0, 1]])
case("einsum", "bqhd,bkhd->bhqk", F(2, 3, 2, 4), F(2, 2, 2, 4))
case("einsum", "...ij,...jk,kl", F(2, 1, 2, 3), F(3, 3, 2), F(2, 2))
case("einsum", "iij,j,k->ki", F(3, 3, 2), F(1), F(2))
case("inv det logdet slogdet cholesky matrix_rank", matrix(2, 3, 3))
case("cholesky cholesky_inverse", matrix(3, 3), upper=True)
case("eigh", matrix(2, 3, 3), then=lambda wv: (wv[0], wv[1] ** 2))
case("lu_factor", F(4, 4))
case("matrix_power", matrix(2, 2), -3)
case("solve solve_triangular", matrix(2, 3, 3), F(2, 3, 2))
case("solve solve_triangular", matrix(3, 3), F(3))
case("solve_triangular", matrix(3, 3), F(3, 2), lower=True)
for size in [(4, 2), (2, 4)]:
    case("qr pinv", matrix(2, *size))
    case("lu_factor", F(2, *size))
    case("lstsq", matrix(*size), F(size[0], 2))
    case("svd", matrix(2, *size), False, then=lambda usv: (usv[0] ** 2, usv[1], usv[2] ** 2))
case("svd", matrix(3, 3), then=lambda usv: usv[0] @ usv[2])
case("svd", matrix(3, 2), compute_uv=False)
case("linalg.solve_continuous_lyapunov", matrix(2, 3, 3, scale=-1), F(3, 3))
case("linalg.solve_discrete_lyapunov", matrix(2, 3, 3, scale=0.2), F(3, 3))
case("norm squared_norm", F(2, 3), axis=-1)
for order in (1, 3, INF):
    case("norm", F(2, 3), order, axis=1, keepdims=True)
for order in ("fro", "nuc", 1, -2, -INF):
    case("norm", matrix(3, 2), order)
case("normalize", F(2, 3))
case("normalize", F(2, 3), axis=0, order=1)
case("clip_by_norm", F(4, 3), 2.0, axis=1)

# Networks
case("relu relu6 leaky_relu elu selu celu gelu silu softplus softsign", F(9, within=(-3, 7)))
case("sigmoid log_sigmoid hard_sigmoid hard_silu hard_tanh sparse_sigmoid", F(9, within=(-4, 4)))
case("hard_shrink soft_shrink tanh_shrink squareplus sparse_plus", F(9))
case("threshold", F(6), 0.5, 9.0)
case("softmax log_softmax sparsemax glu", F(4, 3), axis=0)
case("binary_crossentropy categorical_crossentropy", Unit(2, 3), Unit(2, 3))
case("sparse_categorical_crossentropy", ints(2, 0), F(2, 3), from_logits=True)
case("ctc_decode", F(3, 6, 3), ints(6, 4, 1))
case("ctc_decode", F(2, 6, 3), ints(6, 4), merge_repeated=False, mask_index=2)
case("ctc_decode", F(2, 5, 4), ints(5, 3), "beam_search", 3, 2, then=lambda y: y[0])
case("ctc_loss", ints([1, 1, 2], [2, 1, 0]), F(2, 5, 3), ints(3, 2), ints(5, 3))
case("conv", F(2, 5, 4, 4), F(2, 3, 2, 6), (2, 1), "same")
case("conv_transpose", F(2, 3, 2), F(3, 4, 2), 2, "same")
case("depthwise_conv", F(2, 5, 4, 3), F(2, 2, 3, 2), 1, "same", dilation_rate=2)
case("separable_conv", F(2, 3, 6), F(2, 3, 2), F(1, 6, 4), 2, data_format="channels_first")
case("max_pool average_pool", F(1, 3, 4, 3, 2), 2, 2, "same")
case("adaptive_average_pool adaptive_max_pool", F(1, 5, 4, 2), (3, 2))
case("unfold", F(2, 2, 4, 5), (2, 3), 1, (1, 0), 2)
case("fold", F(2, 12, 6), (4, 5), (2, 3), 1, (1, 0), 2)
case("batch_normalization", F(2, 3, 2), F(3), Positive(3), 1, F(3), F(3))
case("layer_normalization", F(2, 3), F(3), F(3))
case("layer_normalization", F(2, 3), F(3), rms_scaling=True)
case("rms_normalization", F(2, 3), F(3))
case("psnr", F(2, 3), F(2, 3), 4.0)
case("dot_product_attention", F(2, 3, 4, 2), F(2, 3, 2, 2), F(2, 3, 2, 2), is_causal=True)
case("dot_product_attention", *[F(1, 2, 1, 3)] * 3, F(1, 1, 2, 2), np.eye(2)[None, None] == 0, 0.3)

# Signals
case("fft fft2 ifft2 irfft", (F(2, 3), F(2, 3)))
case("rfft", F(2, 5), 6)
case("irfft", (F(4), F(4)), 5)
case("extract_sequences", F(2, 7), 3, 2)
case("stft", F(2, 12), 4, 2, 6)
case("istft", (F(5, 4), F(5, 4)), 4, 2, 6, window="hamming")
for mode in ("valid", "same", "full"):
    case("correlate", F(5), F(4), mode)
case("correlate", F(2), F(5), "same")

# Control flow
case("map vectorized_map", lambda row: row * row.sum(), F(3, 2))
case("scan", lambda total, x: (total * x, total + x), F(2), F(3, 2))
case("fori_loop", 0, 3, lambda i, x: x * x + 1, Unit(2))
case("while_loop", lambda i, x: i < 2, lambda i, x: (i + 1, x * 2), (ints(0)[0], ints(1, 2)))
case("switch", ints(1)[0], [lambda x: x, lambda x: x * x], F(2))
case("cond", False, lambda: ints(1), lambda: ints(2))

# Images
for interpolation in ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"):
    case("image.resize", F(1, 7, 3, 2), (3, 5), interpolation, antialias=True)
case("image.resize", F(2, 7, 4), (3, 3), crop_to_aspect_ratio=True, data_format="channels_first")
case("image.resize", F(3, 8, 1), (4, 4), pad_to_aspect_ratio=True, fill_value=2.0)
case("image.resize", ints([[0], [255], [7]], dtype="uint8"), (2, 7), "bicubic")
case("image.crop_images", F(5, 6, 2), 1, None, None, 2, 3, 3)
case("image.pad_images", F(2, 3, 2), 1, None, None, 2, 4, 6)
case("image.rgb_to_grayscale image.rgb_to_hsv image.hsv_to_rgb", Unit(1, 3, 3, 3))
case("image.gaussian_blur", F(4, 5, 2), (3, 4), (1.0, 2.0))
case("image.sobel_edges", F(1, 4, 3, 2))
case("image.ssim", Unit(2, 4, 4, 2), Unit(2, 4, 4, 2), filter_size=3)
case("image.extract_patches", F(2, 5, 4, 2), (2, 3), 2, padding="same")
case("image.reconstruct_patches", F(2, 2, 3, 12), (2, 3))
case("image.reconstruct_patches", F(3, 2, 12), (2, 3), (5, 4), 2, "same")
case(
    "image.reconstruct_patches",
    F(8, 2, 2, 3),
    (2, 2, 2),
    None,
    (1, 3, 1),
    "valid",
    "channels_first",
    "sum",
)
for method in ("linear", "cubic", "lanczos3", "lanczos5"):
    moves = F(2, within=(0.4, 1.6)), F(2, within=(-1, 1))
    case("image.scale_and_translate", F(2, 5, 4), (2, 3, 6), *moves, (1, 2), method)
case(
    "image.scale_and_translate",
    F(5, 2),
    (3, 2),
    np.array([0.6]),
    np.array([0.1]),
    (0,),
    "cubic",
    False,
)
case("image.extract_patches_3d", F(4, 2, 4, 2), 2)
for fill_mode in ("constant", "nearest", "wrap", "mirror", "reflect"):
    case("image.map_coordinates", F(3, 4), F(2, 9, within=(-9, 9)), 1, fill_mode, 0.5)
WARP = np.array([0.91, 0.33, -1.17, -0.21, 1.13, 0.42, 0, 0])
case("image.affine_transform", F(2, 4, 5, 2), np.stack([WARP, -WARP]), fill_mode="reflect")
case("image.affine_transform", F(4, 5, 2), WARP, "nearest")
CORNERS = np.array([[0.0, 0], [4, 0], [0, 3], [4, 3]])
case("image.perspective_transform", F(4, 5, 2), CORNERS, CORNERS * 0.9 + WARP.reshape(4, 2))
case("image.elastic_transform", F(4, 5, 2), 1.0, 0.5, seed=1)
