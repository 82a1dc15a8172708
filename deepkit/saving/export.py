"""A model as an ONNX file, written from the graph that tracing `predict` leaves."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import deepkit
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.devices import to_host
from deepkit.core.dtypes import FLOAT, as_dtype, is_half, is_number
from deepkit.files import FilePath, put_file
from deepkit.layers.shapes import placeholders_for
from deepkit.layers.state import network_of, state_of
from deepkit.saving.onnx_domain import Domain, widest
from deepkit.saving.onnx_formulas import Point
from deepkit.saving.onnx_rules import RULES
from deepkit.saving.onnx_traces import Subject, Trace
from deepkit.saving.onnx_writer import Name, Sizes, Writer
from deepkit.symbolic import KerasTensor, name_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

OPSET = 18
_LARGEST = 2**31 - 2**24  # what a protocol buffer can hold, less room for the graph

# A size that is None is traced at several values. What differs between the traces depends on it.
_BATCHES = (101, 106, 113, 128, 103, 109, 118, 131, 122)
_STEPS = (0, 1, 2, 4, 8, 16, 32, 64)  # so that even after six strides, some sizes are odd
_SHORTEST = {"widest": 2, "wide": 37}  # the first shows that `x[:, :20]` may be shorter than 20


def _trial_lengths(kind: str, number: int) -> list[int]:
    """Return the sizes for the free axis with this number. No axis' sizes follow from another's."""
    steps = _STEPS[number % 8 :] + _STEPS[: number % 8]
    if kind in _SHORTEST:
        first, *others = (1031 + 70 * number + step for step in steps)
        return [first, _SHORTEST[kind] + number, *others]  # the rules read the first trace most
    unit = 64 if kind == "multiples" else 1  # the first for a U-Net; else short sequences
    return [unit * (4 + number + step) for step in (0, *(1 + step % 11 for step in steps))]


def export(
    model: Model, filepath: FilePath, format: str | None, input_signature: Any, opset_version: int
) -> None:
    if format != "onnx" and (format or not os.fspath(filepath).endswith(".onnx")):
        raise ValueError(
            "deepkit exports only ONNX: write `model.export('model.onnx', format='onnx')`. To "
            "load the model again later, use `model.save('model.keras')`."
        )
    path = os.path.expanduser(filepath)
    try:
        from onnx import checker
    except ImportError:
        raise ImportError(
            "Export needs the `onnx` package. Install deepkit's extra `onnx`."
        ) from None
    if opset_version < OPSET:
        raise ValueError(f"`opset_version` must be at least {OPSET}, but got {opset_version}.")
    specs, structure = nest.flatten(_signature(model, input_signature))
    if any(not is_number(spec.dtype) for spec in specs):
        raise ValueError("Layers that take text have no ONNX form. Export the part after them.")
    domain = None
    if any(None in spec.shape[1:] for spec in specs):
        # Many models refuse so short an axis, or take a short cut for it.
        with contextlib.suppress(ValueError, IndexError, NotImplementedError):
            domain = widest(*_traces(model, specs, structure, ["widest"]), _nodes, _agrees)
    if domain is None:
        domain = widest(
            *_traces(model, specs, structure, ["wide", "multiples", "short"]), _nodes, _agrees
        )
    content = _written(domain, opset_version).SerializeToString()
    checker.check_model(content)
    put_file(path, content)


def _input_names(specs: list[KerasTensor]) -> list[str]:
    return _distinct([spec.name or f"input_{place}" for place, spec in enumerate(specs)])


def _nodes(domain: Domain) -> tuple[Writer, list[Name]]:
    """Write the ops that agree with all of the traces, and return the names of their results."""
    subject, first = domain.subject, domain.traces[0]
    weights = [np.asarray(variable) for variable in first.variables]
    if sum(weight.nbytes for weight in weights) > _LARGEST:
        raise ValueError("The weights take more than 2 GiB, which one ONNX file can't hold.")
    writer, inputs = Writer(RULES), _input_names(subject.specs)
    writer.known = domain.known
    for (number, axis), place in reversed(subject.places.items()):
        writer.free[place] = writer("Shape", inputs[number], start=axis, end=axis + 1)
    held = zip(first.graph.inputs[len(inputs) :], first.variables, strict=True)
    writer.noisy |= first.graph.downstream_of([x for x, v in held if v in first.seeds])
    # Only at the file's two ends is float16 itself.
    pairs = zip(inputs, subject.specs, strict=True)
    inputs = [writer.cast(x, FLOAT) if spec.dtype == "float16" else x for x, spec in pairs]
    results = writer.run([trace.graph for trace in domain.traces], [*inputs, *weights])
    ends = zip(results, first.graph.outputs, strict=True)
    return writer, [writer.stored_as(y, v.dtype) if v.dtype == "float16" else y for y, v in ends]


def _agrees(domain: Domain, point: Point) -> bool:
    """Run the file and the model on the same random inputs, and say whether the results agree."""
    from onnx.reference import ReferenceEvaluator

    draw, names = np.random.default_rng(0), _input_names(domain.subject.specs)
    try:
        trace = Trace(domain.subject, point)
        given = [
            draw.uniform(0.5, 2, x.shape).astype(x.dtype) for x in trace.graph.inputs[: len(names)]
        ]
        wanted = trace.graph.compute([*given, *map(np.asarray, trace.variables)])
        file = ReferenceEvaluator(_written(domain, OPSET))
        found: Any = file.run(None, dict(zip(names, given, strict=True)))
    except Exception:  # if either fails, the file is told to refuse these sizes
        return False
    pairs = zip(found, map(to_host, wanted), strict=True)
    has_halves = any(is_half(y.dtype) for node in trace.graph.nodes for y in node.outputs)
    bounds = (3e-2, 3e-2) if has_halves else (1e-4, 1e-5)  # the file rounds less often
    return all(a.shape == b.shape and np.allclose(a, b.astype(a.dtype), *bounds) for a, b in pairs)


def _checks(writer: Writer, domain: Domain, names: list[str]) -> list[Name]:
    """Write what makes the file fail outside the domain. Each check gives the vector `[0]`."""
    demands = {c.text(names) + " " * n: writer.formula(c) for n, c in enumerate(domain.conditions)}
    if all(domain.paths):
        paths = [
            functools.reduce(functools.partial(writer, "And"), map(writer.formula, path))
            for path in domain.paths
        ]
        text = " or ".join(" and ".join(c.text(names) for c in path) for path in domain.paths)
        demands[text] = functools.reduce(functools.partial(writer, "Or"), paths)
    inputs, seen = _input_names(domain.subject.specs), set()
    for (number, axis), place in domain.subject.places.items():
        if place in seen:
            size = writer("Shape", inputs[number], start=axis, end=axis + 1)
            text = f"axis {axis} of {inputs[number]} is {names[place]}"
            demands[text] = writer("Equal", size, writer.free[place])
        seen.add(place)
    return [
        writer.demand(condition, f"This model was exported for sizes where {text.strip()}")
        for text, condition in demands.items()
    ]


def _written(domain: Domain, opset_version: int) -> Any:
    """Return the ONNX model that is right in the domain, and fails outside it."""
    from onnx import helper

    model, graphs = domain.subject.model, [trace.graph for trace in domain.traces]
    inputs = _input_names(domain.subject.specs)
    outputs = _distinct([*inputs, *_output_names(model, domain.traces[0].outputs)])[len(inputs) :]
    columns = list(zip(*(trace.point for trace in domain.traces), strict=True))
    labels: dict[Sizes, str] = {c: f"size_{n}" if n else "batch" for n, c in enumerate(columns)}
    writer, results = _nodes(domain)
    if checks := _checks(writer, domain, list(labels.values())):
        zero = functools.reduce(functools.partial(writer, "Add"), checks)
        shapes = [writer("Add", writer("Shape", y), zero) for y in results]
        results = [
            writer("Reshape", *pair, allowzero=1) for pair in zip(results, shapes, strict=True)
        ]

    def declared(names: Sequence[str], columns: Any) -> Iterator[Any]:
        for name, values in zip(names, zip(*columns, strict=True), strict=False):
            shape = [
                sizes[0]
                if len(set(sizes)) == 1
                else labels.setdefault(sizes, f"size_{len(labels)}")
                for sizes in zip(*(value.shape for value in values), strict=True)
            ]
            yield writer.declared(name, values[0].dtype, shape, is_outer=True)

    graph = writer.finished(
        model.name,
        list(declared(inputs, [graph.inputs for graph in graphs])),
        list(declared(outputs, [graph.outputs for graph in graphs])),
        results,
    )
    opsets = [helper.make_opsetid("", opset_version)]
    return helper.make_model(
        graph,
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="deepkit",
        producer_version=deepkit.__version__,
    )


def _signature(model: Model, given: Any) -> list[Any]:
    """Return placeholders for the arguments of the model's `call`."""
    if given is not None:
        return nest.map_leaves(_placeholder, list(given))
    if network_of(model) is not None:
        named = lambda x: KerasTensor(x.shape, x.dtype, name_of(x))  # noqa: E731
        return [nest.map_leaves(named, model.input)]
    shapes = [shape for shape in (state_of(model).build_shapes or {}).values() if shape is not None]
    if not shapes:
        raise ValueError(
            f"{model.name!r} hasn't seen an input. Call it on data, or pass `input_signature`."
        )
    seen = [placeholders_for(shape) for shape in shapes]
    return nest.map_leaves(lambda x: KerasTensor((None, *x.shape[1:]), x.dtype), seen)


def _placeholder(spec: Any) -> KerasTensor:
    if getattr(spec, "shape", None) is None:
        raise TypeError(
            "`input_signature` must hold an `Input` or an `InputSpec` with a shape for each "
            f"argument of the model, but got {spec!r}."
        )
    return KerasTensor(spec.shape, as_dtype(spec.dtype or FLOAT), getattr(spec, "name", None))


def _output_names(model: Model, outputs: Nest) -> list[str]:
    count = len(nest.leaves(outputs))
    if isinstance(outputs, dict) and len(outputs) == count:
        return list(map(str, outputs))
    names = model.output_names if network_of(model) else []
    return names if len(names) == count else [f"output_{place}" for place in range(count)]


def _distinct(names: list[str]) -> list[str]:
    return [f"{name}.{n}" if name in names[:n] else name for n, name in enumerate(names)]


def _point(kind: str, trial: int, count: int) -> Point:
    return (_BATCHES[trial], *(_trial_lengths(kind, n)[trial] for n in range(count)))


def _traces(
    model: Model, specs: list[KerasTensor], structure: Any, kinds: list[str]
) -> tuple[Subject, list[Trace]]:
    """Trace the model at the first of the trial sizes that it accepts."""
    errors: list[Exception] = []
    axes = [axis for spec in specs for axis, size in enumerate(spec.shape) if size is None]

    def attempt(kind: str, groups: Sequence[int]) -> tuple[Subject, list[Trace]] | None:
        """Axes in one group have the same size. Group 0 is the batch."""
        order = list(dict.fromkeys([0, *groups]))
        subject = Subject(model, specs, structure, [*map(order.index, groups)])
        trials = range(len(_BATCHES) if any(axes) else 4)
        try:
            return subject, [Trace(subject, _point(kind, n, len(order) - 1)) for n in trials]
        except (ValueError, IndexError) as error:
            errors.append(error)
            return None

    apart = tuple(axis and number + 1 for number, axis in enumerate(axes))
    groupings = dict.fromkeys([apart, tuple(axes), tuple(min(axis, 1) for axis in axes)])
    for kind, groups in itertools.product(kinds, groupings):
        if found := attempt(kind, groups):
            # The file will insist that the axes of a group are equal, so set free those that can.
            for number, axis in enumerate(axes):
                fewer = (*groups[:number], -1 - number, *groups[number + 1 :])
                if axis and groups.count(groups[number]) > 1 and (freer := attempt(kind, fewer)):
                    groups, found = fewer, freer
            return found
    errors[0].add_note("If the model takes only certain sizes, give them in `input_signature`.")
    raise errors[0]
