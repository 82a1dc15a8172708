"""What another batch size costs a model that has trained on batches of 32."""

import time
from typing import Any
from unittest import mock

from workloads import ALL, MAIN, data_for, keras_model

import deepkit
from deepkit.compiler.cpu import program

USUAL, RAGGED, LARGE = 32, 23, 128


def products_for(model: Any, x: Any, y: Any) -> set[int]:
    """Train on a batch of a new size, and return the addresses of its products' code."""
    compile_kernels, found = program.compile_kernels, set[int]()

    def noting(kernels: Any, target: Any) -> list[int]:
        addresses = compile_kernels(kernels, target)
        found.update(a for a, k in zip(addresses, kernels, strict=True) if k.group.contraction)
        return addresses

    with mock.patch.object(program, "compile_kernels", noting):
        model.fit(x, y, len(x), epochs=4, verbose=0)  # for fewer steps, it would stay eager
    return found


def main() -> None:
    print(f"\n| Workload | Products | New for {RAGGED} | For {LARGE} | Step, over its own layout |")
    print("|---" * 5 + "|")
    for name in [*MAIN, "resnet50", "mobilenet_v2"]:
        steps = max(ALL[name].steps * ALL[name].batch_size // LARGE // 4, 1)
        x, y = data_for(ALL[name]._replace(batch_size=LARGE, steps=steps))
        best = {keras_model(deepkit, name): float("inf") for _ in range(2)}
        borrower, _ = best
        usual, *others = (products_for(borrower, x[:n], y[:n]) for n in (USUAL, RAGGED, LARGE))
        for model in [*best] * 4:
            start = time.perf_counter()
            model.fit(x, y, LARGE, verbose=0)
            best[model] = min(best[model], time.perf_counter() - start)
        (borrowed, own), new = best.values(), " | ".join(str(len(each - usual)) for each in others)
        print(f"| `{name}` | {len(usual)} | {new} | {borrowed / own:.2f} |", flush=True)


if __name__ == "__main__":
    main()
