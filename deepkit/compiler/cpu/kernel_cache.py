"""Remembering kernels by what they compute, since writing one takes longer than loading it."""

from __future__ import annotations

import functools
import hashlib
import json
from pathlib import Path
from typing import Any

from deepkit.compiler import cache
from deepkit.compiler.cpu import lowering, machine
from deepkit.compiler.cpu.kernel import FAULT, STEADY, STEP, Kernel
from deepkit.core.graph import Value

_WORTH_OPTIMIZING = 100  # cycles; LLVM takes half as long if it needn't try
_FIELDS = ("units", "grain", "cycles", "keeps_scratch")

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
    numbers = {x: n for n, x in enumerate(dict.fromkeys([FAULT, STEP, STEADY, *mentioned]))}
    facts: list[Any] = [kernel.target, kernel.batch_size, [numbers[x] for x in group.outputs]]
    for x in numbers:
        number = x.constant.tobytes() if x.constant is not None and x.size == 1 else None
        roles = group.loads.get(x), x in kernel.steady, x in kernel.streamed
        facts.append((x.shape, x.dtype.char, number, *roles))
    facts += [(n.name, n.params, [numbers[x] for x in (*n.inputs, n.output)]) for n in group.nodes]
    return "g" + hashlib.sha256(_compiler_version() + repr(facts).encode()).hexdigest()[:40], [
        *numbers
    ]


def compile_kernel(kernel: Kernel) -> int:
    """Fill in what the scheduler needs to know of a kernel, and return its address."""
    key, values = _identify(kernel)
    note = _known.get(key) or json.loads(cache.load(key) or "null")
    if note is None or (address := machine.find(note["name"])) is None:
        source = lowering.source_of(kernel)
        effort = 2 if kernel.cycles > _WORTH_OPTIMIZING else 0
        name, address = machine.compile_module(source, kernel.target, effort)
        places = {x: n for n, x in enumerate([*values, kernel.scratch])}
        _known[key] = {field: getattr(kernel, field) for field in _FIELDS} | {
            "name": name,
            "scratch": kernel.scratch and kernel.scratch.size,
            "per_task": kernel.per_task and places[kernel.per_task],
            "pointers": [(places[x], x in kernel.shared) for x in kernel.pointers],
        }
        cache.store(key, json.dumps(_known[key]).encode())
        del kernel.code  # the text is large
        return address
    _known[key] = note
    vars(kernel).update({field: note[field] for field in _FIELDS})
    if note["scratch"] and (node := kernel.group.contraction):
        kernel.scratch = Value((note["scratch"],), node.output.dtype)
        values.append(kernel.scratch)
    kernel.per_task = note["per_task"] and values[note["per_task"]]
    kernel.pointers = {values[place]: "" for place, _ in note["pointers"]}
    kernel.shared = {values[place] for place, is_shared in note["pointers"] if is_shared}
    return address
