"""The `tf.*` names that deepkit stands in for, with TensorFlow's argument names and defaults.

Each file here has a table, `NAMES`, of what it adds to which of TensorFlow's modules.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections import defaultdict

from deepkit.compat.tf.spelling import Names


@functools.cache
def modules() -> Names:
    """Return all the tables as one."""
    merged: Names = defaultdict(dict)
    for file in pkgutil.iter_modules(__path__, f"{__name__}."):
        for path, names in getattr(importlib.import_module(file.name), "NAMES", {}).items():
            merged[path] |= names
            for count in range(1, path.count(".") + 1):
                merged.setdefault(path.rsplit(".", count)[0], {})
    return dict(merged)
