"""Choosing a distribution."""

from __future__ import annotations

import os

from deepkit.core.errors import refuse_unbuilt
from deepkit.core.world import World, set_world

# What launchers tell their processes: the number of them, and otherwise at least their rank.
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("PMIX_RANK", "PMI_RANK")


class DataParallel:
    """Every process has the whole model and all the data, and takes a share of each batch.

    `batch_size` counts the samples of all processes together, and the results are one process's, up
    to rounding. Only rank 0 prints and writes files. Without a launcher there is one process.

    >>> parallel = deepkit.distribution.DataParallel()
    >>> parallel.rank, parallel.size
    (0, 1)
    """

    def __init__(self, device_mesh: None = None, devices: None = None) -> None:
        refuse_unbuilt("device meshes", device_mesh=device_mesh, devices=devices)
        launched = next((int(os.environ[name]) for name in _SIZES if name in os.environ), None)
        self._world = World()
        if launched != 1 and (launched or any(name in os.environ for name in _RANKS)):
            from deepkit.distribution.mpi import join

            self._world = join(launched)

    @property
    def rank(self) -> int:
        """This process's number, from 0."""
        return self._world.rank

    @property
    def size(self) -> int:
        """The number of processes."""
        return self._world.size


_chosen: DataParallel | None = None


def set_distribution(value: DataParallel | None) -> None:
    """Make `fit`, `evaluate` and `predict` work in all processes together; or, with None, alone.

    Call it before making the model. It also gives all processes rank 0's random state.

    >>> deepkit.distribution.set_distribution(deepkit.distribution.DataParallel())
    >>> deepkit.distribution.set_distribution(None)
    """
    global _chosen
    if value is not None and not isinstance(value, DataParallel):
        raise TypeError(f"Expected `distribution.DataParallel()` or None, but got {value!r}.")
    _chosen = value
    set_world(World() if value is None else value._world)
    if value is not None and value.size > 1:
        from deepkit.distribution.startup import share_random_state

        share_random_state(value._world)


def distribution() -> DataParallel | None:
    """Return what `set_distribution` was given.

    >>> deepkit.distribution.distribution() is None
    True
    """
    return _chosen
