"""cuDNN's convolutions, as its manual describes them. The descriptors are the real library's."""

import ctypes
import functools
import itertools
from typing import NamedTuple

import numpy as np

from tests.gpu.emulated.cublas import as_tf32, handle_here, new_handle, real, relu
from tests.gpu.emulated.machine import Interface, Refusal, give, host_array, machine

_BAD_PARAM, _NOT_SUPPORTED = 2000, 3000
_DTYPES = {0: "float32", 1: "float64", 2: "float16", 9: "bfloat16"}
_DEFAULT_MATH, _TENSOR_OP_MATH, _ALLOW_CONVERSION, _FMA_MATH = range(4)
_NHWC = _CROSS_CORRELATION = _RELU = 1
_ROLES = {"Forward": "xwy", "BackwardData": "wyx", "BackwardFilter": "xyw"}

# The algorithms, in the order in which the heuristics list them. Each but the last two is a trap.
UNSUPPORTED, IN_FLOAT16, REFUSED_LATER, GREEDY, FASTEST, REPEATABLE = 2, 3, 4, 5, 0, 1
_TIMES = {UNSUPPORTED: -1, IN_FLOAT16: 1, REFUSED_LATER: 2, GREEDY: 3, FASTEST: 4, REPEATABLE: 5}
_WORKSPACE = 512
# Algorithm, status, time, memory, determinism, math type, and spare room.
_RECORD = np.dtype("i4, i4, f4, u8, i4, i4, V12", align=True)

function = Interface(_NOT_SUPPORTED)
function("p", "cudnnCreate")(new_handle)


class Window(NamedTuple):
    axes: list[tuple[int, int, int]]  # padding, stride and dilation
    groups: int
    sums_in: str
    math: int


def _ask(getter, descriptor, *given, results):
    """Call a real getter, each of whose results is one number, or several if it is written "n"."""
    rooms = [(ctypes.c_int * 8)() for _ in results]
    assert not real("cudnn")[getter](ctypes.c_void_p(descriptor), *given, *rooms)
    return [room[:] if kind == "n" else room[0] for room, kind in zip(rooms, results, strict=True)]


def array_described(descriptor, role):
    """Return the dtype, the sizes and the strides."""
    if role != "w":
        kind, rank, *both = _ask("cudnnGetTensorNdDescriptor", descriptor, 8, results="11nn")
        return _DTYPES[kind], *(numbers[:rank] for numbers in both)
    kind, layout, rank, sizes = _ask("cudnnGetFilterNdDescriptor", descriptor, 8, results="111n")
    assert layout == _NHWC
    filters, depth, *taps = sizes[:rank]
    strides = np.moveaxis(np.empty((filters, *taps, depth), "uint8"), -1, 1).strides
    return _DTYPES[kind], sizes[:rank], strides


def _window(descriptor):
    rank, *axes, mode, kind = _ask(
        "cudnnGetConvolutionNdDescriptor", descriptor, 6, results="1nnn11"
    )
    (groups,) = _ask("cudnnGetConvolutionGroupCount", descriptor, results="1")
    (math,) = _ask("cudnnGetConvolutionMathType", descriptor, results="1")
    assert mode == _CROSS_CORRELATION
    return Window(list(zip(*axes, strict=True))[:rank], groups, _DTYPES[kind], math)


def _problem(roles, first, second, window, result):
    arrays = dict(zip(roles, map(array_described, (first, second, result), roles), strict=True))
    window, dtypes = _window(window), {each[0] for each in arrays.values()}
    is_too_old = "bfloat16" in dtypes and machine.capability < (8, 0)
    if len(dtypes) > 1 or "float64" in dtypes or window.sums_in != "float32" or is_too_old:
        raise Refusal(_NOT_SUPPORTED, f"There is no convolution of {dtypes} with channels last")
    sizes = [arrays[role][1] for role in "xwy"]
    for (pad, stride, gap), length, taps, count in zip(
        window.axes, *(x[2:] for x in sizes), strict=True
    ):
        if count != 1 + (length + 2 * pad - (taps - 1) * gap - 1) // stride:
            raise Refusal(_BAD_PARAM, f"The sizes {sizes} don't fit together")
    return arrays, window, dtypes.pop()


@function("pp")
def cudnnSetStream(handle, stream):
    machine.objects[handle].stream = stream


def _rank(roles, handle, first, second, window, result, wanted, count, rankings):
    machine.refuse_in_capture("Choosing an algorithm")
    _, window, _ = _problem(roles, first, second, window, result)
    records = host_array(rankings, _RECORD, [wanted])
    for place, (algorithm, time) in enumerate([*_TIMES.items()][:wanted]):
        status = _NOT_SUPPORTED * (algorithm == UNSUPPORTED)
        math = _ALLOW_CONVERSION if algorithm == IN_FLOAT16 else window.math
        records[place] = algorithm, status, time, _WORKSPACE, algorithm != FASTEST, math, b""
    give(count, min(wanted, len(_TIMES)), ctypes.c_int)


def _size(handle, first, second, window, result, algorithm, size):
    give(size, 2**33 if algorithm == GREEDY else _WORKSPACE)


def _convolve(roles, handle, alpha, *rest, finish=lambda y: y):
    first, a, second, b, window, algorithm, workspace, size, beta, result, c = rest
    arrays, window, dtype = _problem(roles, first, second, window, result)
    if algorithm in (UNSUPPORTED, REFUSED_LATER):
        raise Refusal(_NOT_SUPPORTED, f"Algorithm {algorithm} can't do this")
    assert algorithm in (FASTEST, REPEATABLE) and window.math != _ALLOW_CONVERSION
    assert size >= _WORKSPACE and [host_array(x, "float32", [1])[0] for x in (alpha, beta)] == [
        1,
        0,
    ]
    if dtype != "float32":
        assert window.math == _TENSOR_OP_MATH
    is_tf32 = dtype == "float32" and window.math != _FMA_MATH
    machine.counts[f"cuDNN in {'tf32' if is_tf32 else dtype}"] += 1
    machine.counts[f"algorithm {algorithm}"] += 1

    @np.errstate(all="ignore")
    def work():
        machine.array(workspace, "uint8", [size])[:_WORKSPACE] = 0xFF
        given = {x: machine.array(at, *arrays[x]) for x, at in zip(roles, (a, b, c), strict=True)}
        wide = {role: as_tf32(x) if is_tf32 else x.astype("float32") for role, x in given.items()}
        given[roles[-1]][...] = finish(_computed(roles[-1], window, **wide))

    machine.queue(handle_here(handle).stream, "cuDNN", work)


for _kind, _roles in _ROLES.items():
    _names = f"cudnnGetConvolution{_kind}Algorithm_v7", f"cudnnFindConvolution{_kind}Algorithm"
    function("p pppp i pp", *_names)(functools.partial(_rank, _roles))
    function("p pppp i p", f"cudnnGetConvolution{_kind}WorkspaceSize")(_size)
    function("p p pp pp p i pz p pp", f"cudnnConvolution{_kind}")(
        functools.partial(_convolve, _roles)
    )


@function("p p pp pp p i pz p pp pp p pp")
def cudnnConvolutionBiasActivationForward(*x):
    described, bias, activation = array_described(x[13], "b"), x[14], x[15]
    mode, _, _ = _ask("cudnnGetActivationDescriptor", activation, results="111")
    dtype, (_, filters, *pixels), _ = array_described(x[16], "y")
    assert mode == _RELU and described[:2] == (dtype, [1, filters, *[1] * len(pixels)])

    def finish(y):
        return relu(y + machine.array(bias, *described).astype("float32"))

    _convolve("xwy", *x[:11], *x[16:], finish=finish)


def _computed(wanted, window, x, w, y):
    """Return one of x (N, C, ...), w (K, C / groups, ...) and y (N, K, ...) from the other two."""
    {"x": x, "w": w, "y": y}[wanted][...] = 0
    padded = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad, _, _ in window.axes)])
    # Each gets an axis for the groups.
    xs, ys = (a.reshape(len(a), window.groups, -1, *a.shape[2:]) for a in (padded, y))
    ws = w.reshape(window.groups, -1, *w.shape[1:])
    pixels = "uvw"[: x.ndim - 2]
    for tap in itertools.product(*map(range, w.shape[2:])):
        spans = zip(tap, window.axes, y.shape[2:], strict=True)
        seen = xs[
            ..., *(slice(k * gap, k * gap + n * step, step) for k, (_, step, gap), n in spans)
        ]
        views = {
            "x": (seen, f"ngc{pixels}"),
            "w": (ws[..., *tap], "gkc"),
            "y": (ys, f"ngk{pixels}"),
        }
        total, axes = views.pop(wanted)
        (a, of_a), (b, of_b) = views.values()
        total += np.einsum(f"{of_a},{of_b}->{axes}", a, b, optimize=True)
    inside = (slice(pad, pad + n) for (pad, _, _), n in zip(window.axes, x.shape[2:], strict=True))
    return {
        "x": xs.reshape(padded.shape)[..., *inside],
        "w": ws.reshape(w.shape),
        "y": ys.reshape(y.shape),
    }[wanted]
