"""The counter-based generator: random bits as a pure function of seed, draw and element.

Nothing depends on the order in which elements are made, so a dropout mask is the same eagerly,
compiled, and on any number of threads or processes.
"""

from __future__ import annotations

import contextlib
import math
import numbers
import random as python_random
from collections.abc import Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any, Self

import numpy as np

from deepkit.configs.registry import Config, Registry
from deepkit.core.aliases import Array
from deepkit.core.devices import CPU, device
from deepkit.core.errors import WrongKindError
from deepkit.core.primitive import Elementwise, Sample
from deepkit.core.tensor import Shape, Tensor
from deepkit.core.variable import Variable
from deepkit.core.watched import Watched
from deepkit.core.world import current_share
from deepkit.ops.arrays.creation import iota
from deepkit.ops.conversion import as_tensor

WORD = np.dtype("uint32")
MAX_ELEMENTS = 2**32

# MurmurHash3's finalizer: each (shift, multiplier) is `x = (x ^ x >> shift) * multiplier`.
SCRAMBLE_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))


def _scramble_forward(xp: ModuleType, x: Array) -> Array:
    for shift, multiplier in SCRAMBLE_ROUNDS:
        x = (x ^ (x >> np.uint32(shift))) * np.uint32(multiplier)
    return x


# A one-to-one map of 32-bit words in which every input bit affects every output bit.
_scramble = Elementwise("scramble", _scramble_forward, samples=[Sample(np.arange(19, dtype=WORD))])


_seed_source: ContextVar[Any] = ContextVar("seed_source", default=python_random)
seed_source = _seed_source.get  # returns Python's generator, or this thread's own


def fresh_seed() -> int:
    """Return a seed for something that was given none. `set_random_seed` decides which."""
    return seed_source().getrandbits(31)


def _first_state(seed: Seed) -> np.ndarray:
    if not isinstance(seed, numbers.Integral):
        raise WrongKindError(f"`seed` must be an integer, but got {seed!r}.")
    return np.array([int(seed) % 2**32, 0], WORD)


@Registry("seed generator", "keras.random").register()
class SeedGenerator(Watched):
    """A stream of seeds: pass it as `seed=` to get new numbers on every call, repeatably.

    Its state, `(seed, draws so far)`, is a variable, so a compiled step advances it too.

    >>> seeds = deepkit.random.SeedGenerator(1)
    >>> bool(deepkit.random.normal((), seed=seeds) != deepkit.random.normal((), seed=seeds))
    True
    """

    _seed: int | None = None  # as it was given

    def __init__(self, seed: int | None = None, name: str | None = None) -> None:
        self.name, self._seed = name or "seed_generator", seed
        first = _first_state(fresh_seed() if seed is None else seed)
        self.state = Variable(first, trainable=False, name="seed_generator_state")

    def next(self) -> Tensor:
        """Return the state, and count one more draw."""
        state = self.state.value
        self.state.assign(state + np.array([0, 1], WORD))
        return state

    def get_config(self) -> Config:
        """Return the arguments for a generator that starts where this one started."""
        return {"seed": self._seed, "name": self.name}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Make a generator from what `get_config` returned."""
        return cls(**config)


Seed = int | SeedGenerator | None

with device(CPU):  # importing deepkit must not start a GPU
    _unseeded = SeedGenerator(python_random.SystemRandom().getrandbits(32))
_in_this_thread = ContextVar("unseeded", default=_unseeded)
unseeded = _in_this_thread.get  # returns the generator for draws that are given no seed


_spares: list[SeedGenerator] = []


@contextlib.contextmanager
def spare_seeds() -> Iterator[SeedGenerator]:
    """Lend a generator. They are used again, since compiled code is tied to the one it saw."""
    try:
        seeds = _spares.pop()
    except IndexError:
        with device(CPU):
            seeds = SeedGenerator(0)
    try:
        yield seeds
    finally:
        _spares.append(seeds)


def own_seeds(seeds: SeedGenerator, seed: int) -> None:
    """Give this thread's unseeded draws their own generator, so that no timing affects them."""
    seeds.state.assign(_first_state(seed))
    _in_this_thread.set(seeds)
    _seed_source.set(python_random.Random(seed))


def set_random_seed(seed: int) -> None:
    """Seed Python, NumPy and deepkit, so that weights, shuffling and dropout repeat.

    >>> deepkit.utils.set_random_seed(0)
    """
    state = _first_state(seed)
    python_random.seed(int(seed))
    np.random.seed(state[0])
    _unseeded.state.assign(_first_state(fresh_seed()))


def _elements_before(shape: Shape) -> int:
    """Return how many elements of a draw for the whole batch belong to processes of lower rank."""
    share = current_share.get()
    if share is None or not (shape and share.count) or shape[0] % share.count:
        return 0
    return share.start * math.prod(shape) // share.count


def random_bits(shape: Shape, seed: Seed, streams: int = 1) -> list[Tensor]:
    """Make one draw: `streams` independent tensors of uniform 32-bit words."""
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"One draw gives at most 2**32 numbers, but shape {shape} has more.")
    seed = unseeded() if seed is None else seed
    state = seed.next() if isinstance(seed, SeedGenerator) else as_tensor(_first_state(seed))
    results, skipped = [], WORD.type(_elements_before(shape) % MAX_ELEMENTS)
    for stream in range(streams):
        # Two keys, each from the whole state, so that draws don't repeat after some 2**16 steps.
        inner = _scramble(_scramble(state[0] + (2 * stream + 1)) ^ state[1])
        outer = _scramble(_scramble(state[1] + (2 * stream + 2)) + inner)
        results.append(
            _scramble(_scramble(iota(shape=shape, dtype=WORD) + (inner + skipped)) ^ outer)
        )
    return results
