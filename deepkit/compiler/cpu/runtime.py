"""The native code that walks a table of stages, and with which threads share a stage's tasks.

A stage has one task for each thread, and a task is a row of turns: its chunks, in each lap. A
thread takes its own task first, then any that nobody has claimed. One that is far behind when
another has finished, as on a laptop's slow cores, offers the rest of its task. A task's turns
always run in order and in the task's own memory, so results don't depend on who ran what.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

import numpy as np

from deepkit.compiler.cpu.code import WORD, Cell, Code, Pointer
from deepkit.compiler.cpu.layout import Location, StageHeader
from deepkit.compiler.cpu.schedule import FEWEST_CHUNKS
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.cpu.vector import Vector
from deepkit.compiler.loops.index import ZERO, Index

LINE = 16  # words between the fields that threads write, so that no two share a cache line
_SPINS_PER_YIELD = 64
_IDLE_SPINS = 400 * _SPINS_PER_YIELD  # about a millisecond, after which a worker goes to sleep
_OFFER_SPINS = 2 * _SPINS_PER_YIELD  # for which an offer stands
_UNBOUNDED = 2**62
_CHUNK_PARAMETERS = ("stage", "slots", "task", "tasks", "number")
_LEADER_PARAMETERS = ("table", "slots", "rounds", "laps", "stride", "fault")


class Board(enum.IntEnum):
    """Words of the memory that a pool's threads share."""

    TASKS = 0
    RUN_CHUNK = 1  # the address of the function that `chunk_source` writes
    YIELD = 2  # the address of the system's function for giving up the core
    TICKET = LINE  # counts the stages that have been posted
    STAGE = LINE + 1
    SLOTS = LINE + 2
    BUSY = LINE + 3  # whether a step is running
    LAPS = LINE + 4  # how many rows of slots a task takes its stage through
    STRIDE = LINE + 5  # the bytes from one row of slots to the next
    NEWS = LINE + 6  # counts the stages and the offers
    DONE = 2 * LINE  # counts the finished tasks of the posted stage
    CLAIMS = 3 * LINE  # for each task, the ticket under which it was last claimed
    TURNS_DONE = CLAIMS + 1  # for each task, where it goes on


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

    def on_board(self, field: Board, task: Vector | None = None) -> Pointer:
        line = ZERO if task is None else self.code.index(task, 0, _UNBOUNDED)
        return self.code.address("%board", line * LINE + int(field), WORD)

    def get(self, field: Board, task: Vector | None = None) -> Vector:
        place = self.on_board(field, task)
        return self.code.act(f"load atomic i64, ptr {place} acquire, align 8", WORD)

    def put(self, field: Board, value: Vector | int, task: Vector | None = None) -> None:
        word = self.code.constant(value) if isinstance(value, int) else value
        self.code.write(f"store atomic {word}, ptr {self.on_board(field, task)} release, align 8")

    def increment(self, field: Board) -> None:
        self.code.act(f"atomicrmw add ptr {self.on_board(field)}, i64 1 acq_rel", WORD)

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

    def chunks_of(self, stage: Vector) -> Vector:
        return self.read(stage, StageHeader._fields.index("chunks"))

    def turns_of(self, stage: Vector) -> Vector:
        return self.chunks_of(stage) * self.get(Board.LAPS)

    def run_turn(self, stage: Vector, task: Vector, turn: Vector) -> None:
        chunks = self.chunks_of(stage)
        slots = self.get(Board.SLOTS) + turn / chunks * self.get(Board.STRIDE)
        tasks = self.get(Board.TASKS)
        self.call(self.get(Board.RUN_CHUNK), stage, slots, task, tasks, turn % chunks)

    def claim(self, ticket: Vector, task: Vector) -> Vector:
        """With an old ticket this fails, so a late thread never touches a finished stage."""
        place = self.on_board(Board.CLAIMS, task)
        swap = self.code.act(f"cmpxchg ptr {place}, {ticket - 1}, {ticket} acq_rel acquire", WORD)
        return self.code.act(f"extractvalue {{i64, i1}} {swap.name}, 1", np.dtype(bool))

    def offer(self, ticket: Vector, task: Vector, turn: Vector) -> Vector:
        """Put a task back for a moment. Say whether another thread has taken it."""
        self.put(Board.TURNS_DONE, turn, task)
        self.put(Board.CLAIMS, ticket - 1, task)
        self.increment(Board.NEWS)
        with self.count(self.code.constant(0), self.code.constant(_OFFER_SPINS)) as spins:
            self.wait_a_moment(self.code.word(spins))
        return ~self.claim(ticket, task)

    def finish_task(self, ticket: Vector, task: Vector, gave_up: Cell, is_own: Vector) -> None:
        """Run the rest of a claimed task, unless a faster thread takes it over."""
        code, stage = self.code, self.get(Board.STAGE)
        turn, turns = Cell(self.get(Board.TURNS_DONE, task)), self.turns_of(stage)
        may_offer = Cell(is_own & turn.get().equals(0))
        self.put(Board.TURNS_DONE, 0, task)
        with code.repeat() as again:
            self.run_turn(stage, task, turn.get())
            turn.set(turn.get() + 1)
            is_far_behind = (turns - turn.get()) * FEWEST_CHUNKS >= turns
            with code.when(may_offer.get(), is_far_behind), code.when(self.get(Board.DONE) > 0):
                may_offer.set(code.constant(0, np.dtype(bool)))
                gave_up.set(self.offer(ticket, task, turn.get()))
                with code.when(~gave_up.get()):
                    self.put(Board.TURNS_DONE, 0, task)
            again.set((turn.get() < turns) & ~gave_up.get())
        with code.when(~gave_up.get()):
            self.increment(Board.DONE)

    def take_tasks(self, own: Vector, seen: Cell, slow_in: Cell) -> None:
        """If there is news, run every task of the posted stage that can be claimed, `own` first.

        `slow_in` is the ticket of the last stage in which this thread gave its task up.
        """
        code, news, tasks = self.code, self.get(Board.NEWS), self.get(Board.TASKS)
        with code.when(news.differs(seen.get())):
            seen.set(news)
            ticket = self.get(Board.TICKET)
            with self.count(own, own + tasks) as number:
                task = code.word(number) % tasks
                with code.when(slow_in.get().differs(ticket)), code.when(self.claim(ticket, task)):
                    gave_up = Cell(code.constant(0, np.dtype(bool)))
                    self.finish_task(ticket, task, gave_up, task.equals(own))
                    slow_in.set(gave_up.get().choose(ticket, slow_in.get()))


def chunk_source(target: Target) -> str:
    """`chunk(stage, slots, task, tasks, number)` takes some of a task's units through a stage."""
    writer = _Writer(target)
    code, zero = writer.code, writer.code.constant(0)
    stage, slots, task, tasks, chunk = map(writer.parameter, _CHUNK_PARAMETERS)
    header = {name: writer.read(stage, word) for word, name in enumerate(StageHeader._fields)}
    pointers = code.act(f"alloca i64, {header['most_pointers']}", WORD).name
    begin = header["units"] * task / tasks + chunk * header["chunk"]
    end = (begin + header["chunk"]).intrinsic("smin", header["units"] * (task + 1) / tasks)
    cursor = Cell(stage + 8 * len(header))
    with writer.count(zero, header["calls"]):
        kernel, timer, count = (writer.read(cursor.get(), word) for word in range(3))
        cursor.set(cursor.get() + 24)
        with writer.count(zero, count) as number:
            entry = cursor.get()
            at = {name: writer.read(entry, word) for word, name in enumerate(Location._fields)}
            address = writer.read(slots + at["slot"] * 8) + at["offset"] + task * at["per_task"]
            with code.when(at["clear_bytes"] > 0, chunk.equals(0)):  # even for an empty share
                memset = [f"ptr {writer.pointer(address)}", "i8 0", at["clear_bytes"], "i1 0"]
                code.write(code.declare("llvm.memset.p0.i64", "void", memset))
            code.store(pointers, number, address - begin * at["per_unit"])
            cursor.set(entry + 8 * len(at))
        with code.when(begin < end), writer.timed(timer):
            writer.call(kernel, f"ptr {pointers}", begin, end)
    return code.module(", ".join(f"i64 %{name}" for name in _CHUNK_PARAMETERS))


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
        position = Cell(table)
        writer.put(Board.SLOTS, first_row + code.word(number) * stride)
        with code.when(writer.read(fault).equals(0)), code.repeat() as again:
            stage = position.get()
            _run_stage(writer, stage)
            position.set(stage + writer.read(stage) * 8)
            again.set(writer.read(position.get()).differs(0) & writer.read(fault).equals(0))
    writer.put(Board.BUSY, 0)
    return code.module("ptr %board, " + ", ".join(f"i64 %{name}" for name in _LEADER_PARAMETERS))


def _run_stage(writer: _Writer, stage: Vector) -> None:
    code, zero, tasks = writer.code, writer.code.constant(0), writer.get(Board.TASKS)
    is_parallel = writer.read(stage, StageHeader._fields.index("is_parallel")).differs(0)
    with (
        code.when(~is_parallel),
        writer.count(zero, tasks) as task,
        writer.count(zero, writer.turns_of(stage)) as turn,
    ):
        writer.run_turn(stage, code.word(task), code.word(turn))
    with code.when(is_parallel):
        seen, slow_in, spins = Cell(writer.get(Board.NEWS)), Cell(zero), Cell(zero)
        writer.put(Board.STAGE, stage)
        writer.put(Board.DONE, 0)
        writer.put(Board.TICKET, writer.get(Board.TICKET) + 1)
        writer.increment(Board.NEWS)
        with code.repeat() as waiting:
            writer.take_tasks(zero, seen, slow_in)
            waiting.set(writer.get(Board.DONE) < tasks)
            spins.set(spins.get() + 1)
            # A busy neighbour would keep a core that it is offered for milliseconds.
            writer.wait_a_moment(spins.get(), patience=_IDLE_SPINS // 2)


def worker_source(target: Target) -> str:
    """`work(board, number)` helps with each posted stage, and returns once no more come."""
    writer = _Writer(target)
    code, zero = writer.code, writer.code.constant(0)
    seen, slow_in, spins = Cell(zero), Cell(zero), Cell(zero)
    with writer.flushing_subnormals(), code.repeat() as again:
        before = seen.get()
        writer.take_tasks(writer.parameter("number"), seen, slow_in)
        spins.set(seen.get().equals(before).choose(spins.get() + 1, zero))
        writer.wait_a_moment(spins.get())
        again.set((spins.get() < _IDLE_SPINS) | writer.get(Board.BUSY).differs(0))
    return code.module("ptr %board, i64 %number")
