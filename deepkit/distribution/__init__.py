"""Training in several processes, which `mpiexec` or `srun` starts."""

from deepkit.distribution.data_parallel import DataParallel, distribution, set_distribution
from deepkit.names.missing import explain_missing_names

__all__ = ["DataParallel", "distribution", "set_distribution"]

explain_missing_names(__name__)
