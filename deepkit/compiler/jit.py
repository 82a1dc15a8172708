"""`jit`: a function runs as machine code, and gives what it would give as plain Python.

Each call takes the cheapest way that is exact:

1. Replay an earlier trace, if the Python state that the function can reach is as it was then.
2. Else run the Python once, on stand-ins, and find the program by the graph. The trace is kept for
   replay only if it changed nothing, so side effects happen at each call.
3. Run eagerly, if the function reads a tensor's numbers, or its shapes are too new to compile for.
"""

from __future__ import annotations

import contextvars
import functools
import math
import types
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

from deepkit.compiler.arguments import Passing, signature_of, with_floats_as_arrays
from deepkit.compiler.programs import BREAK_EVEN, Executable, Executables
from deepkit.compiler.state.guard import Guard
from deepkit.compiler.state.snapshot import is_atom
from deepkit.compiler.trace import ARRAY, CallTracer, Trace, fill
from deepkit.core import nest
from deepkit.core.aliases import Array, Function
from deepkit.core.devices import copied, placed
from deepkit.core.errors import TracedValueError, WrongGuess, warn
from deepkit.core.levels import open_levels
from deepkit.core.phase import autocast_dtype, stated_phase
from deepkit.core.tensor import Tensor, fill_in, wrap
from deepkit.core.variable import Transaction, Variable
from deepkit.core.watched import Watched
from deepkit.core.world import current_share, world
from deepkit.random.generator import unseeded

_SIGNATURES, _TRACES_EACH, _SHAPES = 64, 16, 1024  # how many are remembered
_ONE = [ARRAY]  # the leaves of a result that is a single tensor


class _Replayable(NamedTuple):
    """A trace without side effects: when it holds, what runs it, and how its result is nested."""

    guard: Guard
    guesses: list[int]
    executable: Executable
    constants: list[Array]
    structure: nest.Structure
    leaves: list[object]


class _Memory:
    """What a compiled function has learnt from its calls."""

    def __init__(self) -> None:
        self.traces: dict[Hashable, list[_Replayable]] = {}  # by signature
        self.executables = Executables()
        self.sightings: dict[Hashable, float] = {}  # by the arrays' shapes
        self.latest: Executable | None = None
        self.why_traced: str | None = None  # if the latest call's trace could not be kept
        self.is_eager = False
        # What a call with side effects left, so that the next needn't look for it again.
        self.left_behind: tuple[Hashable, Guard | None] = (None, None)


class Compiled(Watched, unwatched="_memory __wrapped__"):
    """A function that runs as machine code. `jit` makes one.

    Its first `head_start` kinds of shapes are compiled at once. It won't use the `idle` attributes
    of deepkit's objects. Without a `name`, nobody is told if it has to run eagerly.
    """

    def __init__(
        self,
        function: Function,
        name: str | None = None,
        head_start: int = 1,
        idle: Collection[str] = (),
    ) -> None:
        self._function, self._name, self._head_start, self._idle = function, name, head_start, idle
        self._memory = _Memory()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return run(self, args, kwargs)

    @property
    def replays(self) -> bool:
        """Whether the latest trace was kept, so that a call like it runs no Python."""
        return bool(self._memory.latest) and not (self._memory.is_eager or self._memory.why_traced)

    def explain(self) -> str:
        """Describe how the latest call ran: which ops were fused, and which ran side by side."""
        memory = self._memory
        if memory.latest is None:
            raise RuntimeError(f"`{self._name}` has not run compiled yet. Call it first.")
        why = f"The Python code ran too, since {memory.why_traced}.\n" if memory.why_traced else ""
        return why + memory.latest.program.explain()


def run(
    compiled: Compiled,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    coming: int = 1,
    eagerly: bool = False,
) -> Any:
    """Call a compiled function. The caller knows of `coming` calls like this one."""
    if open_levels.get():  # whatever is open has to see each op
        return compiled._function(*args, **kwargs)
    memory, wrong = compiled._memory, None
    arrays: list[Array] = []
    given = signature_of(args, arrays), signature_of(kwargs, arrays) if kwargs else None
    signature = given, stated_phase(), autocast_dtype(), current_share.get(), unseeded()
    if float in map(type, arrays):
        arrays = with_floats_as_arrays(arrays)
    for guard, guesses, executable, constants, structure, leaves in memory.traces.get(
        signature, ()
    ):
        if eagerly or (wrong and guesses[wrong[0] :][:1] != [wrong[1]]) or not guard.holds():
            continue
        try:
            results = executable.run(arrays + constants)
        except WrongGuess as error:
            wrong = error.args
            continue
        memory.latest, memory.why_traced = executable, None
        return results[0] if leaves is _ONE else nest.unflatten(structure, fill(leaves, results))
    passing = Passing(compiled._function, args, kwargs)
    shapes = tuple((array.shape, array.dtype) for array in arrays)
    # In a context of its own, so that even Ctrl-C leaves no tape or tracer open.
    within = contextvars.copy_context().run
    if eagerly or memory.is_eager or not _pays(compiled, shapes, coming):
        return within(_run_eagerly, passing, arrays)
    return within(_trace_and_run, compiled, passing, arrays, signature, shapes)


def _pays(compiled: Compiled, shapes: Hashable, coming: int) -> bool:
    """Say whether to compile for these shapes. The more there have been, the less a repeat says."""
    sightings = compiled._memory.sightings
    seen = _remember(sightings, shapes, sightings.get(shapes, 0) + 1, _SHAPES)
    patience = min(3 * (len(sightings) - compiled._head_start), BREAK_EVEN)
    # Processes whose shapes differ must still run alike, or they wouldn't meet.
    if seen + coming - 1 > patience or world().size > 1:
        sightings[shapes] = math.inf
    return sightings[shapes] == math.inf


def _remember(table: dict[Hashable, Any], key: Hashable, value: object, most: int) -> Any:
    table[key] = value
    if len(table) > most:
        table.pop(next(iter(table)), None)
    return value


def _run_eagerly(passing: Passing, arrays: list[Array]) -> Any:
    with Transaction():
        result = passing.call([wrap(placed(copied(array))) for array in arrays])
    passing.pass_back()
    return result


def _go_eager(compiled: Compiled, reason: str) -> None:
    compiled._memory.is_eager = True
    if compiled._name:
        warn(f"`{compiled._name}` can't be compiled, so it runs eagerly, which is slower. {reason}")


def _trace_and_run(
    compiled: Compiled, passing: Passing, arrays: list[Array], signature: Hashable, shapes: Hashable
) -> Any:
    memory = compiled._memory
    left_for, guard = memory.left_behind
    if guard is None or left_for != signature or not guard.holds():
        guard = Guard(passing.roots, compiled._idle)
    guard.note_draws()
    tracer = CallTracer(arrays, guard.has_user_code)
    try:
        trace = Trace(passing.call, arrays, tracer)
    except TracedValueError as error:  # something that works only eagerly, such as `detect_nan`
        guard.restore()
        result = _run_eagerly(passing, arrays)
        _go_eager(compiled, str(error))
        return result

    # Whatever it has changed or made may hold stand-ins, which need their numbers too.
    made = [
        *passing.pass_back(),
        *(x for x in trace.leaves if not (x is ARRAY or is_atom(x))),
    ]
    is_all_seen = guard.variables.issuperset([*trace.reads, *trace.writes])
    has_effects = bool(made) or tracer.has_peeked or not is_all_seen or guard.saw_effects()
    kept, assignments = list[Tensor](), dict[Variable, Tensor]()
    if has_effects or guard.blind:
        is_stale = has_effects or guard.has_gaps
        after = Guard([*passing.roots, *made], compiled._idle) if is_stale else guard
        kept, assignments = trace.let_out(after)
        memory.left_behind = (None, None) if made else (signature, after)
    if tracer.read_at:
        _go_eager(
            compiled,
            f"The code at {tracer.read_at} reads the numbers in a tensor, as `if x > 0`, "
            "`float(x)`, `print(x)`, `x.numpy()` and NumPy's functions do. Use `deepkit.ops` "
            "instead: `ops.where` or `ops.cond` for a choice.",
        )
    if tracer.read_at or tracer.captured:
        results = [*map(tracer.numbers_of, trace.graph.outputs)]
        with Transaction():
            for variable in reversed(trace.writes):
                variable.assign(results.pop())
    else:
        executable, constants = memory.executables.find(trace, shapes, world().size > 1)
        if not (has_effects or guard.blind):
            is_one = trace.structure is None and trace.results
            leaves = _ONE if is_one else trace.leaves
            new = _Replayable(guard, tracer.guesses, executable, constants, trace.structure, leaves)
            older = memory.traces.get(signature, [])[: _TRACES_EACH - 1]
            _remember(memory.traces, signature, [new, *older], _SIGNATURES)
        results = executable.run(arrays + constants)
        blind = guard.blind and f"it can reach {guard.blind}, which can't be watched"
        memory.latest, memory.why_traced = executable, blind or "it has side effects" * has_effects
    for stand_in, result in zip(kept, results[len(trace.results) :], strict=True):
        fill_in(stand_in, result)
    for variable, value in assignments.items():
        variable.assign(value)
    return nest.unflatten(trace.structure, fill(trace.leaves, results))


def jit(function: Function) -> Compiled:
    """Compile a function of tensors, with the variables that it reads and assigns.

    It gives what the function itself would, up to rounding. The Python code runs again only if it
    has side effects, or if something that it can reach has changed. `explain()` says how it ran.

    >>> total = deepkit.Variable(0.0)
    >>> @deepkit.jit
    ... def accumulate(x):
    ...     return total.assign_add(ops.sum(x * x))
    >>> accumulate(np.ones(3, "float32")), accumulate(np.ones(3, "float32"))
    (Tensor(3.), Tensor(6.))
    """
    name = getattr(function, "__name__", type(function).__name__).lstrip("_")
    return functools.update_wrapper(Compiled(function, name), function, updated=())  # type: ignore[return-value]
