"""Run Python on the emulated GPUs, and with it every Python process that it starts.

    python -m tests.gpu.emulated [--bare] script.py ...
    python -m tests.gpu.emulated [--bare] -m module ...

`--bare` hides every package but NumPy and CuPy.
"""

import os
import sys
from pathlib import Path

is_bare = sys.argv[1:2] == ["--bare"]
if not (arguments := sys.argv[1 + is_bare :]):
    sys.exit(__doc__)
here = Path(__file__).resolve().parent
paths = [here / "startup", here.parents[2], *filter(None, [os.environ.get("PYTHONPATH")])]
settings = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "EMULATOR_IS_BARE": "1" * is_bare}
os.execve(sys.executable, [sys.executable, *arguments], os.environ | settings)
