"""Keras' interface on a small autodiff core and compiler: `import deepkit as keras`."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from deepkit import ops, random
from deepkit.autodiff import backward
from deepkit.autodiff.batching import vmap
from deepkit.autodiff.checking import check_grads
from deepkit.autodiff.custom import define_op
from deepkit.autodiff.matrices import hessian, hvp, jacobian, laplacian, nesting_depth
from deepkit.autodiff.nan import detect_nan
from deepkit.autodiff.tape import GradientTape
from deepkit.autodiff.transforms import grad, jvp, value_and_grad, vjp
from deepkit.compiler.backends import set_deterministic, set_tf32
from deepkit.compiler.eager import by_kernel
from deepkit.compiler.jit import jit
from deepkit.compiler.listing import trace
from deepkit.core.devices import device
from deepkit.core.phase import is_training, learning_phase
from deepkit.core.tensor import Tensor, hooks
from deepkit.core.variable import Variable
from deepkit.names.finder import Finder
from deepkit.names.missing import refuse_name
from deepkit.symbolic import KerasTensor

if TYPE_CHECKING:
    from deepkit import (
        activations,
        applications,
        backend,
        callbacks,
        config,
        constraints,
        data,
        datasets,
        distillation,
        distribution,
        dtype_policies,
        hub,
        initializers,
        layers,
        losses,
        metrics,
        mixed_precision,
        models,
        optimize,
        optimizers,
        plots,
        preprocessing,
        regularizers,
        saving,
        teaching,
        tree,
        utils,
        visualization,
        wrappers,
    )
    from deepkit.dtype_policies import DTypePolicy, FloatDTypePolicy
    from deepkit.initializers import Initializer
    from deepkit.layers import Input, InputSpec, Layer
    from deepkit.layers.operations import Function, Operation, StatelessScope, name_scope
    from deepkit.layers.remat import RematScope, remat
    from deepkit.losses import Loss
    from deepkit.metrics import Metric
    from deepkit.models import Model, Sequential
    from deepkit.optimizers import Optimizer
    from deepkit.regularizers import Regularizer

__version__ = "0.2.0"

sys.meta_path.append(Finder())
hooks.backward, hooks.kernel = backward, by_kernel
hooks.initializer = lambda name: sys.modules[__name__].initializers.get(name)

__all__ = [
    "DTypePolicy",
    "FloatDTypePolicy",
    "Function",
    "GradientTape",
    "Initializer",
    "Input",
    "InputSpec",
    "KerasTensor",
    "Layer",
    "Loss",
    "Metric",
    "Model",
    "Operation",
    "Optimizer",
    "Regularizer",
    "RematScope",
    "Sequential",
    "StatelessScope",
    "Tensor",
    "Variable",
    "activations",
    "applications",
    "backend",
    "callbacks",
    "check_grads",
    "config",
    "constraints",
    "data",
    "datasets",
    "define_op",
    "detect_nan",
    "device",
    "distillation",
    "distribution",
    "dtype_policies",
    "grad",
    "hessian",
    "hub",
    "hvp",
    "initializers",
    "is_training",
    "jacobian",
    "jit",
    "jvp",
    "laplacian",
    "layers",
    "learning_phase",
    "losses",
    "metrics",
    "mixed_precision",
    "models",
    "name_scope",
    "nesting_depth",
    "ops",
    "optimize",
    "optimizers",
    "plots",
    "preprocessing",
    "random",
    "regularizers",
    "remat",
    "saving",
    "set_deterministic",
    "set_tf32",
    "teaching",
    "trace",
    "tree",
    "utils",
    "value_and_grad",
    "version",
    "visualization",
    "vjp",
    "vmap",
    "wrappers",
]


def version() -> str:
    """Return deepkit's version.

    >>> deepkit.version() == deepkit.__version__
    True
    """
    return __version__


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext deepkit` makes `keras` and `tensorflow` give deepkit in a live notebook."""
    importlib.import_module("deepkit.compat.imports").load_ipython_extension(shell)


_HOMES = {
    **dict.fromkeys(["Input", "InputSpec", "Layer"], "layers"),
    **dict.fromkeys(["Model", "Sequential"], "models"),
    **{name: f"{name.lower()}s" for name in ("Initializer", "Metric", "Optimizer", "Regularizer")},
    "Loss": "losses",
    **dict.fromkeys(["Function", "Operation", "StatelessScope", "name_scope"], "layers.operations"),
    **dict.fromkeys(["RematScope", "remat"], "layers.remat"),
    **dict.fromkeys(["DTypePolicy", "FloatDTypePolicy"], "dtype_policies"),
}


def __getattr__(name: str) -> Any:
    """Import what lies above the core on first use: a script pays only for what it needs."""
    if name in _HOMES:
        globals()[name] = getattr(importlib.import_module(f"deepkit.{_HOMES[name]}"), name)
        return globals()[name]
    if name not in __all__ and name != "compat":
        refuse_name(__name__, name)
    return importlib.import_module(f"deepkit.{name}")


def __dir__() -> list[str]:
    return sorted(__all__)
