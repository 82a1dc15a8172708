"""What must hold on a GPU. These run on the emulator in CI, and on hardware in `make gpu-check`.

They need only NumPy and CuPy, and compare with eager results on the CPU.
"""

from tests.gpu.checks import devices, kernels, libraries, samples, tables, training
from tests.gpu.checks.common import CHECKS

__all__ = ["CHECKS", "devices", "kernels", "libraries", "samples", "tables", "training"]
