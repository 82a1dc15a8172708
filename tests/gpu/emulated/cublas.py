"""cuBLAS's products, as its manual describes them. NumPy computes."""

import ctypes
import functools
import types

import numpy as np

from tests.gpu.emulated.machine import Interface, Refusal, give, host_array, machine

_INVALID_VALUE, _NOT_SUPPORTED = 7, 15
_DTYPES = {0: "float32", 1: "float64", 2: "float16", 14: "bfloat16"}
_SUMS = {68: "float32", 70: "float64", 77: "float32"}
_HALVES = ("float16", "bfloat16")
_TF32, _NO_SUMS_IN_HALVES = 77, 16
_SCHEMES, _IN_COMPUTE_TYPE = 3, 2  # how the parts of a long product may be added up
# Attributes of a cuBLASLt product, and its epilogues.
_COMPUTE_TYPE, _TRANSA, _TRANSB, _EPILOGUE, _BIAS_POINTER = 0, 3, 4, 7, 8
_RELU, _BIAS = 2, 4
_ALGORITHM = 12345
_TYPE, _ROWS, _COLUMNS, _LEADING = 0, 2, 3, 4  # of a matrix

function, lt_function = Interface(_NOT_SUPPORTED), Interface(_NOT_SUPPORTED)


@functools.cache
def real(name):
    from cuda import pathfinder

    return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)


def as_tf32(x):
    """Round to ten bits, as tensor cores do."""
    return ((x.view("uint32") + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view("float32")


def relu(x):
    return np.maximum(x, 0) if machine.relu_keeps_nan else np.fmax(x, 0)


def new_handle(address):
    machine.refuse_in_capture("Making a handle")
    handle = types.SimpleNamespace(gpu=machine.gpu, stream=0, workspace=None, math=0)
    give(address, machine.handle_for(handle))


def handle_here(number):
    handle = machine.objects[number]
    if handle.gpu != machine.gpu:
        raise Refusal(_INVALID_VALUE, f"The handle is of GPU {handle.gpu}, not {machine.gpu}")
    return handle


function("p", "cublasCreate_v2")(new_handle)
lt_function("p", "cublasLtCreate")(new_handle)


@function("p")
def cublasDestroy_v2(handle):
    del machine.objects[handle]


@function("pp")
def cublasSetStream_v2(handle, stream):
    vars(machine.objects[handle]).update(stream=stream, workspace=None)


@function("pi")
def cublasSetMathMode(handle, mode):
    machine.objects[handle].math = mode


@function("pp")
def cublasGetMathMode(handle, mode):
    give(mode, machine.objects[handle].math, ctypes.c_int)


@function("ppz")
def cublasSetWorkspace_v2(handle, address, size):
    machine.objects[handle].workspace = address, size


def _multiply(stream, workspace, sizes, factors, matrices, compute, finish=lambda y: y):
    """Each matrix is: a function that gives the addresses, a type, a leading size, and flipped."""
    (m, n, k), total = sizes, np.dtype(_SUMS[compute])
    kinds = {_DTYPES[matrix[1]] for matrix in matrices}
    if len(kinds) > 1 or (kinds == {"float64"}) != (total == "float64"):
        raise Refusal(_NOT_SUPPORTED, f"There is no product of {kinds} that sums in {total}")
    (dtype,) = kinds
    if dtype == "bfloat16" and machine.capability < (8, 0):
        raise Refusal(_NOT_SUPPORTED, "This GPU has no bfloat16")
    if workspace is None and machine.stream(stream).recorded is not None:
        raise Refusal(_NOT_SUPPORTED, "cuBLAS would have to allocate in a capture")
    alpha, beta = (host_array(x, total, [1])[0] for x in factors)
    is_tf32 = compute == _TF32 and dtype == "float32"
    machine.counts[f"cuBLAS in {'tf32' if is_tf32 else dtype}"] += 1

    def stack(matrix, rows, columns):
        addresses, _, leading, flipped = matrix
        if leading < (columns if flipped else rows):
            raise Refusal(_INVALID_VALUE, "A leading size is too small")
        strides = (leading, 1) if flipped else (1, leading)  # column-major
        return [machine.array(int(at), dtype, (rows, columns), strides) for at in addresses()]

    @np.errstate(all="ignore")
    def work():
        machine.check(*workspace or (0, 0))
        for a, b, c in zip(*map(stack, matrices, (m, k, m), (k, n, n)), strict=True):
            a, b = (as_tf32(x) if is_tf32 else x.astype(total) for x in (a, b))
            c[...] = finish(alpha * (a @ b) + (beta * c if beta else 0))

    machine.queue(stream, "cuBLAS", work)


def _spaced(address, kind, leading, stride=0, count=1):
    step = stride * np.dtype(_DTYPES[kind]).itemsize
    return lambda: [address + n * step for n in range(count)], kind, leading


def _gemm(handle, flip_a, flip_b, m, n, k, alpha, beta, a, b, c, compute):
    handle, matrices = handle_here(handle), [(*a, flip_a), (*b, flip_b), (*c, False)]
    if _DTYPES[c[1]] in _HALVES and not handle.math & _NO_SUMS_IN_HALVES:
        machine.counts["sums in halves"] += 1
    _multiply(handle.stream, handle.workspace, (m, n, k), (alpha, beta), matrices, compute)


@function("p ii iii p pii pii p pii ii")
def cublasGemmEx(*x):
    _gemm(*x[:7], x[13], _spaced(*x[7:10]), _spaced(*x[10:13]), _spaced(*x[14:17]), x[17])


@function("p ii iii p piil piil p piil i ii")
def cublasGemmStridedBatchedEx(*x):
    _gemm(*x[:7], x[15], *(_spaced(*x[at : at + 4], x[20]) for at in (7, 11, 16)), x[21])


def _batched(kind, *x):
    def listed(table, leading):
        return lambda: machine.array(table, "uint64", [x[14]]), kind, leading

    _gemm(*x[:7], x[11], *(listed(*x[at : at + 2]) for at in (7, 9, 12)), (68, 70)[kind])


for _kind, _name in enumerate(["cublasSgemmBatched", "cublasDgemmBatched"]):
    function("p ii iii p pi pi p pi i", _name)(functools.partial(_batched, _kind))


def _attribute(getter, descriptor, attribute, kind=ctypes.c_int):
    """The descriptors are the real library's, which needs no GPU for them."""
    value, written = kind(), ctypes.c_size_t()
    asked = ctypes.byref(value), ctypes.c_size_t(ctypes.sizeof(value)), ctypes.byref(written)
    assert not real("cublasLt")[getter](ctypes.c_void_p(descriptor), attribute, *asked)
    return value.value


@lt_function("pp pppp p i pp")
def cublasLtMatmulAlgoGetHeuristic(handle, product, a, b, c, d, wishes, wanted, found, count):
    machine.refuse_in_capture("Choosing an algorithm")
    if _attribute("cublasLtMatmulPreferenceGetAttribute", wishes, _SCHEMES) != _IN_COMPUTE_TYPE:
        machine.counts["sums in halves"] += 1
    host_array(found, "uint64", [12])[:] = [_ALGORITHM, *[0] * 7, 1024, 0, 0, 0]
    give(count, 1, ctypes.c_int)


@lt_function("pp p pp pp p pp pp p pz p")
def cublasLtMatmul(handle, product, alpha, a, a_is, b, b_is, beta, c, c_is, d, d_is, *rest):
    handle_here(handle)
    algorithm, *workspace, stream = rest
    assert host_array(algorithm, "uint64", [1]) == _ALGORITHM and workspace[1] >= 1024
    ask = functools.partial(_attribute, "cublasLtMatmulDescGetAttribute", product)
    layout = functools.partial(_attribute, "cublasLtMatrixLayoutGetAttribute")
    if any(address % 256 for address in (a, b, d)) or (c, c_is) != (d, d_is):
        raise Refusal(_NOT_SUPPORTED, "The algorithm wants aligned matrices")
    matrices, shapes = [], []
    for address, it, flipped in ((a, a_is, ask(_TRANSA)), (b, b_is, ask(_TRANSB)), (d, d_is, 0)):
        *shape, leading = (layout(it, x, ctypes.c_int64) for x in (_ROWS, _COLUMNS, _LEADING))
        matrices.append((*_spaced(address, layout(it, _TYPE), leading), flipped))
        shapes.append(tuple(shape[::-1] if flipped else shape))
    (m, k), (_, n), _ = shapes
    epilogue, bias = ask(_EPILOGUE), ask(_BIAS_POINTER, ctypes.c_uint64)
    if shapes != [(m, k), (k, n), (m, n)] or epilogue not in (_BIAS, _BIAS | _RELU):
        raise Refusal(_INVALID_VALUE, f"No product has the shapes {shapes} and epilogue {epilogue}")

    def finish(y):
        y = y + machine.array(bias, _DTYPES[layout(d_is, _TYPE)], (m, 1)).astype(y.dtype)
        return relu(y) if epilogue & _RELU else y

    _multiply(stream, workspace, (m, n, k), (alpha, beta), matrices, ask(_COMPUTE_TYPE), finish)
