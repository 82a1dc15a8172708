"""Time `load_csv` against `pandas.read_csv` on ordinary tables, side by side.

python benchmarks/tables.py [rounds]
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from deepkit.datasets import load_csv, mnist

ROWS = 500_000
SPECIES = np.array(["setosa", "versicolor", "virginica"])


def tables():
    """Yield a name, the features, the labels, and how pandas is to write them."""
    (x, y), _ = mnist.load_sample()
    rows = np.arange(42_000) % len(x)
    yield "whole numbers", x.reshape(len(x), -1)[rows], y[rows], {}
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 8))
    yield "numbers of 17 digits", x, rng.normal(size=ROWS), {}
    x, names = x.round(4), rng.choice(SPECIES, ROWS)
    yield "decimals", x, rng.normal(size=ROWS).round(2), {}
    yield "with a text label", x, names, {}
    yield "with quotes", x, names, {"quoting": csv.QUOTE_ALL}
    yield "with decimal commas", x, names, {"sep": ";", "decimal": ","}


def timed(read, *arguments, **options):
    start = time.process_time()
    result = read(*arguments, **options)
    return time.process_time() - start, result


def main(rounds):
    print(f"Seconds of CPU time, the best of {rounds}, with pandas {pd.__version__}")
    for name, x, y, style in tables():
        marks = {key: style[key] for key in style.keys() - {"quoting"}}
        ours, theirs = [], []
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.csv")
            frame = pd.DataFrame(x).add_prefix("x").assign(label=y)
            frame.to_csv(path, index=False, **style)
            for _ in range(rounds):
                theirs.append(timed(pd.read_csv, path, **marks)[0])
                seconds, found = timed(load_csv, path)
                ours.append(seconds)
        labels = SPECIES.searchsorted(y) if y.dtype.kind == "U" else y.astype("float32")
        assert np.array_equal(found[0], x.astype("float32")) and np.array_equal(found[1], labels)
        print(
            f"{len(x):>7,} x {x.shape[1] + 1:<3} {name:<21} load_csv {min(ours):.2f}, "
            f"pandas {min(theirs):.2f}, ratio {min(ours) / min(theirs):.2f}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
