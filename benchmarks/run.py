"""Train each workload with deepkit and its peers in turn, and print the tables of the docs."""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import MAIN, WORKLOADS

TITLES = {
    "deepkit": "deepkit",
    "torch": "PyTorch",
    "torch.compile": "PyTorch, compiled",
    "jax": "Keras, JAX",
    "tensorflow": "Keras, TF",
}

# These keep glibc from returning memory between steps, which costs PyTorch up to half its speed.
# deepkit runs without them.
FOR_PEERS = {
    "MALLOC_MMAP_THRESHOLD_": "2000000000",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_TOP_PAD_": "67108864",
}

# What holds each framework to AVX2 on a processor that has more.
AVX2 = {
    "DEEPKIT_VECTOR_BITS": "256",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def contest(framework: str, workload: str) -> dict[str, float]:
    script = Path(__file__).with_name("contestant.py")
    with tempfile.TemporaryDirectory() as empty_cache:
        settings = {"DEEPKIT_CACHE": empty_cache} if framework == "deepkit" else FOR_PEERS
        command = [sys.executable, str(script), framework, workload, str(time.time())]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{TITLES[framework]} failed on {workload}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def import_seconds(modules: str) -> float:
    code = f"import time; t = time.perf_counter(); import {modules}; print(time.perf_counter() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(7))
    return statistics.median(map(float, runs))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--peers", nargs="+", choices=list(TITLES)[1:], default=["torch", "jax", "tensorflow"]
    )
    parser.add_argument("--rounds", type=int, default=1, help="take the best of so many turns")
    parser.add_argument("--avx2", action="store_true", help="hold all frameworks to AVX2")
    given = parser.parse_args()
    os.environ |= {"DEEPKIT_DEVICE": "cpu"} | (AVX2 if given.avx2 else {})
    frameworks = ["deepkit", *given.peers]
    if missing := [name for name in frameworks if not importlib.util.find_spec(name.split(".")[0])]:
        sys.exit(f"Not installed: {', '.join(missing)}. Run `make benchmark`, or choose --peers.")

    print("Milliseconds per training step:\n")
    row("Workload", *map(TITLES.get, frameworks), "Against the fastest peer")
    row(*["---"] * (len(frameworks) + 2))
    results = []
    for workload in given.workloads:
        rounds = [[contest(name, workload) for name in frameworks] for _ in range(given.rounds)]
        figures = [min(runs, key=lambda run: run["step"]) for runs in zip(*rounds, strict=True)]
        if len({each["weights"] for each in figures}) > 1:
            sys.exit(f"The {workload} models differ in size: {[x['weights'] for x in figures]}")
        ours, *theirs = steps = [each["step"] for each in figures]
        row(f"`{workload}`", *(f"{step:.3g}" for step in steps), f"{min(theirs) / ours:.2f}x")
        results += [figures] * (workload in MAIN)
    for key, title, digits in [
        ("start", "Start to first step, s", 1),
        ("memory", "Peak memory, MB", 0),
    ]:
        columns = [[each[key] for each in column] for column in zip(*results, strict=True)]
        if columns:
            row(title, *(f"{min(x):.{digits}f} to {max(x):.{digits}f}" for x in columns), "")
    for modules in ("numpy", "deepkit", "deepkit.models"):
        print(f"`import {modules}` takes {import_seconds(modules):.2f} s.")


if __name__ == "__main__":
    main()
