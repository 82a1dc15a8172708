"""The import system's last resort for `deepkit.*`: modules that have moved, and unbuilt names.

A pickle names the module of each class and function in it, so every released place must be found.
"""

from __future__ import annotations

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType

from deepkit.names.missing import unbuilt

# For each folder: the modules that were directly in its parent in 0.1.0.
_FAMILIES = {
    "layers.basic": """activation affine dense dropout einsum_dense embedding function identity
        merging""",
    "layers.convolutional": "convolution pooling separable spatial",
    "layers.normalization": "batch_normalization sample_normalization spectral_normalization",
    "layers.shaping": "borders reshaping upsampling",
    "layers.transformer": "attention multi_head_attention",
    "layers.vision": "augmentation colors images rescaling",
    "ops.arrays": "arranging creation diagonals grids indexing patterns shapes slicing updates",
    "ops.elementwise": "arithmetic exponentials floats logic rounding special trigonometry",
    "ops.neural": "attention blocks convolution crossentropy nonlinear norms pooling windows",
    "ops.reducing": "counting cumulative reductions segments sorting statistics",
}
_MOVED = {
    f"{folder.partition('.')[0]}.{name}": f"{folder}.{name}"
    for folder, names in _FAMILIES.items()
    for name in names.split()
} | {
    "core.config": "configs.configurable",
    "core.registry": "configs.registry",
    "core.symbolic": "symbolic",
    "models.objectives": "training.objectives",
    "ops.ctc": "autodiff.ctc",
}


class Finder:
    """Stands last in `sys.meta_path`, so it hears only of modules that have no file."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # `from module import name` drops an AttributeError's words, but first looks for a module.
        if explanation := unbuilt(*name.rpartition(".")[::2]):
            raise ImportError(explanation)
        package, _, place = name.partition(".")
        is_moved = package == "deepkit" and place in _MOVED
        return ModuleSpec(name, self) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Ask for a plain module. To inherit this from `importlib.abc` would slow the import."""

    def exec_module(self, module: ModuleType) -> None:
        moved = importlib.import_module(f"deepkit.{_MOVED[module.__name__.partition('.')[2]]}")
        vars(module)["__getattr__"] = lambda name: getattr(moved, name)
