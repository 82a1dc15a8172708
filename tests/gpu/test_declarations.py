"""Our ctypes declarations against NVIDIA's headers, and our descriptors against real cuDNN."""

import ctypes
import importlib.metadata
import re

import numpy as np
import pytest

from deepkit.compiler.cuda import cublas, cudnn, libraries, lowering
from deepkit.compiler.cuda.libraries import Options
from deepkit.compiler.passes import simplify
from deepkit.core.dtypes import as_dtype
from tests.compiler import cases


def headers(package, pattern):
    files = [f for f in importlib.metadata.files(package) if re.fullmatch(pattern, f.name)]
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", "".join(f.read_text() for f in files), flags=re.DOTALL)


HEADERS = {
    "cublas": headers("nvidia-cublas", r"cublas_api\.h"),
    "cublasLt": headers("nvidia-cublas", r"cublasLt\.h"),
    "cudnn": headers("nvidia-cudnn-cu13", r"cudnn_(cnn|ops|graph)_v9\.h"),
}
TYPES = headers("nvidia-cuda-runtime", r"library_types\.h")


def kind_of(parameter):
    if re.search(r"\*|\[|Handle_t|Desc(riptor)?_t|Stream_t|Layout_t|Preference_t", parameter):
        return "p"
    if "double" in parameter:
        return "d"
    return "z" if "size_t" in parameter else "l" if re.search("long|int64", parameter) else "i"


@pytest.mark.parametrize("name", libraries.FUNCTIONS)
def test_functions(name):
    for function, declared in libraries.FUNCTIONS[name].items():
        parameters = re.search(rf"WINAPI\s+{function}\((.*?)\);", HEADERS[name], re.DOTALL)[1]
        assert "".join(map(kind_of, parameters.split(","))) == declared.replace(" ", ""), function
    libraries.Library(name)  # the real library exports them all


def value_of(name, text):
    """An enumerator is a number, or others joined by `|`."""
    parts = re.search(rf"\b{name}\s*(?:CUDNN_DEPRECATED_ENUM\s*)?=\s*([^,}}]+)", text)[1]
    parts = parts.strip("() \n").split("|")
    return sum(value_of(x, text) if x[0] == "C" else int(x) for x in map(str.strip, parts))


@pytest.mark.parametrize("module", [cublas, cudnn])
def test_constants(module):
    constants = {name: value for name, value in vars(module).items() if name.startswith("CU")}
    text = "".join(HEADERS.values()) + TYPES
    assert len(constants) > 5
    for name, value in constants.items():
        assert value_of(name, text) == value, name


@pytest.mark.parametrize(
    ("record", "library", "pattern"),
    [
        *(
            (cudnn.Ranking, "cudnn", rf"struct cudnnConvolution{kind}AlgoPerfStruct \{{(.*?)\}}")
            for kind in ("Fwd", "BwdData", "BwdFilter")
        ),
        (cublas.Suggestion, "cublasLt", r"\{([^{]*)\} cublasLtMatmulHeuristicResult_t"),
    ],
)
def test_the_record_of_an_algorithm(record, library, pattern):
    body = re.search(pattern, HEADERS[library], re.DOTALL)[1]
    words = re.search(r"uint64_t data\[(\d+)\];\s*\} cublasLtMatmulAlgo_t", HEADERS["cublasLt"])[1]
    known = {"float": ctypes.c_float, "size_t": ctypes.c_size_t}
    known["cublasLtMatmulAlgo_t"] = ctypes.c_uint64 * int(words)
    fields = [
        (
            name,
            known.get(kind, ctypes.c_int) * int(count) if count else known.get(kind, ctypes.c_int),
        )
        for kind, name, count in re.findall(r"(\w+) (\w+)(?:\[(\d+)\])?;", body)
    ]
    assert fields == list(record._fields_)


@pytest.mark.parametrize("seed", range(40))
def test_real_cudnn_takes_our_descriptors_and_agrees_on_the_shapes(seed, monkeypatch):
    function, arrays = cases.convolution_case(np.random.default_rng(seed))
    graph = cases.traced(cases.with_gradients(function, len(arrays)), arrays)
    monkeypatch.setattr(cudnn, "convolution_for", lambda problem: True)
    graph = simplify(graph, lowering.rewrites_for(Options("gpu:0")))
    nodes = [node for node in graph.nodes if node.name == "cudnn"]
    assert len(nodes) == 3
    for node in nodes:
        dtype = as_dtype(["float32", "float64", "float16", "bfloat16"][seed % 4])
        problem = cudnn.problem_of(node, Options("gpu:0"))._replace(dtype=dtype)
        first, second, window, result = cudnn.describe(problem, problem.math_type)
        x, kernel, y = {
            "conv": (first, second, node.output),
            "conv_input_grad": (result, first, node.inputs[1]),
            "conv_kernel_grad": (first, result, node.inputs[1]),
        }[node.params["kind"]]
        expected = [y.shape[0], y.shape[-1], *[1] * (y.ndim == 3), *y.shape[1:-1]]
        found = (ctypes.c_int * len(expected))()
        asked = window, x, kernel, len(found), found
        libraries.library("cudnn").call("cudnnGetConvolutionNdForwardOutputDim", *asked)
        assert list(found) == expected
