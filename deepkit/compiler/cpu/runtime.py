"""The native code that walks a table of stages, and with which threads share a stage's tasks.

A stage has one task for each thread. A thread takes its own task first, then any that nobody has
claimed. So results don't depend on who ran what, and a thread that is asleep or descheduled holds
nobody up.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

import numpy as np

from deepkit.compiler.cpu.code import WORD, Cell, Code, Pointer
from deepkit.compiler.cpu.layout import Location, StageHeader
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.cpu.vector import Vector
from deepkit.compiler.loops.index import ZERO, Index

LINE = 16  # words between the fields that threads write, so that no two share a cache line
_SPINS_PER_YIELD = 64
_IDLE_SPINS = 400 * _SPINS_PER_YIELD  # about a millisecond, after which a worker goes to sleep
_UNBOUNDED = 2**62
_LEADER_PARAMETERS = ("table", "slots", "rounds", "laps", "stride", "fault")


class Board(enum.IntEnum):
    """Words of the memory that a pool's threads share."""

    TASKS = 0
    RUN_TASK = 1  # the address of the function that `task_source` writes
    YIELD = 2  # the address of the system's function for giving up the core
    TICKET = LINE  # counts the stages that have been posted
    STAGE = LINE + 1
    SLOTS = LINE + 2
    BUSY = LINE + 3  # whether a step is running
    LAPS = LINE + 4  # how many rows of slots a task takes its stage through
    STRIDE = LINE + 5  # the bytes from one row of slots to the next
    DONE = 2 * LINE  # counts the finished tasks of the posted stage
    CLAIMS = 3 * LINE  # for each task, the ticket under which it was last claimed


class _Writer:
    """The few instructions that the runtime needs and kernels don't."""

    def __init__(self, target: Target) -> None:
        self.code, self.target = Code(), target

    def parameter(self, name: str) -> Vector:
        return Vector(self.code, f"%{name}", WORD)

    def pointer(self, address: Vector) -> Pointer:
        return self.code.compute(f"inttoptr {address} to ptr", WORD).name

    def read(self, address: Vector, word: int = 0) -> Vector:
        return self.code.load(self.pointer(address), ZERO + word, WORD)

    @contextlib.contextmanager
    def count(self, start: Vector, stop: Vector) -> Iterator[Index]:
        bounds = (self.code.index(bound, 0, _UNBOUNDED) for bound in (start, stop))
        with self.code.loop(next(bounds), next(bounds)) as counter:
            yield counter

    def call(self, address: Vector, *arguments: object) -> None:
        self.code.write(f"call void {self.pointer(address)}({', '.join(map(str, arguments))})")

    def on_board(self, field: Index | int) -> Pointer:
        return self.code.address("%board", ZERO + field, WORD)

    def get(self, field: Board) -> Vector:
        return self.code.act(
            f"load atomic i64, ptr {self.on_board(int(field))} acquire, align 8", WORD
        )

    def put(self, field: Board, value: Vector | int) -> None:
        word = self.code.constant(value) if isinstance(value, int) else value
        self.code.write(f"store atomic {word}, ptr {self.on_board(int(field))} release, align 8")

    def wait_a_moment(self, spins: Vector, patience: int = 0) -> None:
        """Spin once. After `patience` spins, offer the core to others now and then."""
        if self.target.is_x86:
            self.code.write(self.code.declare("llvm.x86.sse2.pause", "void", []))
        elif self.target.is_arm:
            self.code.write(self.code.declare("llvm.aarch64.isb", "void", ["i32 15"]))
        with self.code.when(spins > patience, (spins % _SPINS_PER_YIELD).equals(0)):
            self.call(self.get(Board.YIELD))

    @contextlib.contextmanager
    def flushing_subnormals(self) -> Iterator[None]:
        """Treat subnormal floats as zero inside the block: they take a hundred times as long."""
        code = self.code
        if self.target.is_x86:
            mode = Cell(code.constant(0, np.dtype("int32")))
            code.write(code.declare("llvm.x86.sse.stmxcsr", "void", [f"ptr {mode.pointer}"]))
            old = mode.get()
            load = code.declare("llvm.x86.sse.ldmxcsr", "void", [f"ptr {mode.pointer}"])
            mode.set(old | 0x8040)
            code.write(load)
            yield
            mode.set(old)
            code.write(load)
        elif self.target.is_arm:
            old = code.act(code.declare("llvm.aarch64.get.fpcr", "i64", []), WORD)
            code.write(code.declare("llvm.aarch64.set.fpcr", "void", [old | 1 << 24]))
            yield
            code.write(code.declare("llvm.aarch64.set.fpcr", "void", [old]))
        else:
            yield

    @contextlib.contextmanager
    def timed(self, timer: Vector) -> Iterator[None]:
        """Add the block's clock ticks to the word at `timer`, unless that address is 0."""

        def tick(how: str) -> None:
            with self.code.when(timer.differs(0)):
                now = self.code.act(self.code.declare("llvm.readcyclecounter", "i64", []), WORD)
                self.code.act(f"atomicrmw {how} ptr {self.pointer(timer)}, {now} monotonic", WORD)

        tick("sub")
        yield
        tick("add")

    def run_task(self, stage: Vector, slots: Vector, task: Vector) -> None:
        with self.count(self.code.constant(0), self.get(Board.LAPS)) as lap:
            row = slots + self.code.word(lap) * self.get(Board.STRIDE)
            self.call(self.get(Board.RUN_TASK), stage, row, task, self.get(Board.TASKS))

    def take_tasks(self, ticket: Vector, own: Vector) -> None:
        """Run every task of the posted stage that can still be claimed, `own` first."""
        code, tasks = self.code, self.get(Board.TASKS)
        with self.count(own, own + tasks) as turn:
            task = code.word(turn) % tasks
            claim = self.on_board(code.index(task, 0, _UNBOUNDED) * LINE + int(Board.CLAIMS))
            # With an old ticket this fails, so a late thread never touches a finished stage.
            swap = code.act(f"cmpxchg ptr {claim}, {ticket - 1}, {ticket} acq_rel acquire", WORD)
            with code.when(code.act(f"extractvalue {{i64, i1}} {swap.name}, 1", np.dtype(bool))):
                self.run_task(self.get(Board.STAGE), self.get(Board.SLOTS), task)
                code.act(f"atomicrmw add ptr {self.on_board(int(Board.DONE))}, i64 1 acq_rel", WORD)


def task_source(target: Target) -> str:
    """`task(stage, slots, task, tasks)` takes one share of a stage's units through its kernels."""
    writer = _Writer(target)
    code, zero = writer.code, writer.code.constant(0)
    stage, slots, task, tasks = map(writer.parameter, ("stage", "slots", "task", "tasks"))
    header = {name: writer.read(stage, word) for word, name in enumerate(StageHeader._fields)}
    pointers = code.act(f"alloca i64, {header['most_pointers']}", WORD).name
    first, last = header["units"] * task / tasks, header["units"] * (task + 1) / tasks
    position = Cell(first)
    with code.repeat() as again:  # even an empty share has its sums to clear
        begin = position.get()
        end = (begin + header["chunk"]).intrinsic("smin", last)
        cursor = Cell(stage + 8 * len(header))
        with writer.count(zero, header["calls"]):
            kernel, timer, count = (writer.read(cursor.get(), word) for word in range(3))
            cursor.set(cursor.get() + 24)
            with writer.count(zero, count) as number:
                entry = cursor.get()
                at = {name: writer.read(entry, word) for word, name in enumerate(Location._fields)}
                address = writer.read(slots + at["slot"] * 8) + at["offset"] + task * at["per_task"]
                with code.when(at["clear_bytes"] > 0, begin.equals(first)):
                    memset = [f"ptr {writer.pointer(address)}", "i8 0", at["clear_bytes"], "i1 0"]
                    code.write(code.declare("llvm.memset.p0.i64", "void", memset))
                code.store(pointers, number, address - begin * at["per_unit"])
                cursor.set(entry + 8 * len(at))
            with code.when(begin < end), writer.timed(timer):
                writer.call(kernel, f"ptr {pointers}", begin, end)
        position.set(end)
        again.set(end < last)
    return code.module("i64 %stage, i64 %slots, i64 %task, i64 %tasks")


def leader_source(target: Target) -> str:
    """`lead(board, table, slots, rounds, laps, stride, fault)` runs stages until one sets `fault`.

    It does so `rounds` times, each with the row of slots that lies `stride` bytes further on. If
    the threads needn't meet between rounds, those are `laps` of one round instead.
    """
    writer = _Writer(target)
    code, zero = writer.code, writer.code.constant(0)
    table, first_row, rounds, laps, stride, fault = map(writer.parameter, _LEADER_PARAMETERS)
    writer.put(Board.BUSY, 1)
    writer.put(Board.LAPS, laps)
    writer.put(Board.STRIDE, stride)
    with writer.flushing_subnormals(), writer.count(zero, rounds) as number:
        position, slots = Cell(table), first_row + code.word(number) * stride
        writer.put(Board.SLOTS, slots)
        with code.when(writer.read(fault).equals(0)), code.repeat() as again:
            stage = position.get()
            _run_stage(writer, stage, slots)
            position.set(stage + writer.read(stage) * 8)
            again.set(writer.read(position.get()).differs(0) & writer.read(fault).equals(0))
    writer.put(Board.BUSY, 0)
    return code.module("ptr %board, " + ", ".join(f"i64 %{name}" for name in _LEADER_PARAMETERS))


def _run_stage(writer: _Writer, stage: Vector, slots: Vector) -> None:
    code, zero, tasks = writer.code, writer.code.constant(0), writer.get(Board.TASKS)
    is_parallel = writer.read(stage, StageHeader._fields.index("is_parallel")).differs(0)
    with code.when(~is_parallel), writer.count(zero, tasks) as task:
        writer.run_task(stage, slots, code.word(task))
    with code.when(is_parallel):
        ticket = writer.get(Board.TICKET) + 1
        writer.put(Board.STAGE, stage)
        writer.put(Board.DONE, 0)
        writer.put(Board.TICKET, ticket)
        writer.take_tasks(ticket, zero)
        spins = Cell(zero)
        with code.repeat() as waiting:
            waiting.set(writer.get(Board.DONE) < tasks)
            spins.set(spins.get() + 1)
            # A busy neighbour would keep a core that it is offered for milliseconds.
            writer.wait_a_moment(spins.get(), patience=_IDLE_SPINS // 2)


def worker_source(target: Target) -> str:
    """`work(board, number)` helps with each posted stage, and returns once no more come."""
    writer = _Writer(target)
    code, zero = writer.code, writer.code.constant(0)
    seen, spins = Cell(zero), Cell(zero)
    with writer.flushing_subnormals(), code.repeat() as again:
        ticket = writer.get(Board.TICKET)
        with code.when(ticket.differs(seen.get())):
            writer.take_tasks(ticket, writer.parameter("number"))
            seen.set(ticket)
            spins.set(zero)
        spins.set(spins.get() + 1)
        writer.wait_a_moment(spins.get())
        again.set((spins.get() < _IDLE_SPINS) | writer.get(Board.BUSY).differs(0))
    return code.module("ptr %board, i64 %number")
