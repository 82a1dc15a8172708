"""Remembering kernels by what they compute, since writing one takes longer than loading it."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deepkit.compiler import cache
from deepkit.compiler.cpu import lowering, machine
from deepkit.compiler.cpu.kernel import SPECIAL, Kernel
from deepkit.compiler.cpu.target import Target
from deepkit.core.graph import Value

_WORTH_OPTIMIZING = 100  # cycles; LLVM takes half as long if it needn't try
_FIELDS = ("sizes", "units", "grain", "cycles", "keeps_scratch")

_known: dict[str, dict[str, Any]] = {}


@functools.cache
def _compiler_version() -> bytes:
    """Whoever changes the compiler's source gets new kernels."""
    package = Path(__file__).parents[2]
    files = [*(package / "compiler").rglob("*.py"), package / "random" / "generator.py"]
    text = b"".join(file.read_bytes() for file in sorted(files) if file.exists())
    return hashlib.sha256(text + machine.VERSION.encode()).digest()


def _identify(kernel: Kernel) -> tuple[str, list[Value]]:
    """Return a name for all that a kernel's source depends on, and its values in a fixed order."""
    group = kernel.group
    mentioned = (x for node in group.nodes for x in (*node.inputs, node.output))
    numbers = {x: n for n, x in enumerate(dict.fromkeys([*SPECIAL, *mentioned]))}
    facts: list[Any] = [kernel.target, kernel.batch_size, kernel.scale]
    facts.append([numbers[x] for x in group.outputs])
    for x in numbers:
        number = x.constant.tobytes() if x.constant is not None and x.size == 1 else None
        roles = group.loads.get(x), x in kernel.steady, x in kernel.streamed
        facts.append((x.shape, x.dtype.char, number, *roles))
    facts += [(n.name, n.params, [numbers[x] for x in (*n.inputs, n.output)]) for n in group.nodes]
    return "g" + hashlib.sha256(_compiler_version() + repr(facts).encode()).hexdigest()[:40], [
        *numbers
    ]


def _note_on(kernel: Kernel, values: list[Value]) -> dict[str, Any]:
    """Return what the scheduler needs to know of a kernel that has been written."""
    places = {x: n for n, x in enumerate([*values, kernel.scratch])}
    return {field: getattr(kernel, field) for field in _FIELDS} | {
        "scratch": kernel.scratch and kernel.scratch.size,
        "per_task": kernel.per_task and places[kernel.per_task],
        "pointers": [(places[x], x in kernel.shared) for x in kernel.pointers],
    }


def _fill_in(kernel: Kernel, values: list[Value], note: dict[str, Any]) -> None:
    vars(kernel).update({field: note[field] for field in _FIELDS})
    if note["scratch"] and (node := kernel.group.contraction):
        kernel.scratch = Value((note["scratch"],), node.output.dtype)
        values.append(kernel.scratch)
    kernel.per_task = note["per_task"] and values[note["per_task"]]
    kernel.pointers = {values[place]: "" for place, _ in note["pointers"]}
    kernel.shared = {values[place] for place, is_shared in note["pointers"] if is_shared}


def _recall(key: str) -> bool:
    note = _known.get(key) or json.loads(cache.load(key) or "null")
    if note is None or machine.find(note["name"]) is None:
        return False
    _known[key] = note
    return True


def compile_kernels(kernels: Sequence[Kernel], target: Target) -> list[int]:
    """Fill in what the scheduler needs to know of each kernel, and return their addresses."""
    identities = [*map(_identify, kernels)]
    alike = {
        key: (kernel, values) for kernel, (key, values) in zip(kernels, identities, strict=True)
    }
    new = {key: pair for key, pair in alike.items() if not _recall(key)}

    def written(kernel: Kernel) -> tuple[str, int]:
        source = lowering.source_of(kernel)
        del kernel.code  # the text is large
        return source, 2 if kernel.cycles > _WORTH_OPTIMIZING else 0

    modules = (written(kernel) for kernel, _ in new.values())
    for key, name in zip(new, machine.compile_modules(modules, len(new), target), strict=True):
        _known[key] = _note_on(*new[key]) | {"name": name}
        cache.store(key, json.dumps(_known[key]).encode())
    for kernel, (key, values) in zip(kernels, identities, strict=True):
        _fill_in(kernel, values, _known[key])
    return [machine.address_of(_known[key]["name"]) for key, _ in identities]
