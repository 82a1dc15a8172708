"""Loads files in which one number after another is huge, under a cap on memory and time.

`python -m tests.saving.greedy N` tries N of them, chosen by a seed, and prints each that gets past
the budget. The files are made from the tables of all layers, ops, losses, metrics and optimizers.
"""

import dataclasses
import io
import json
import random
import resource
import signal
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np

import deepkit
from deepkit import layers, ops
from deepkit.configs.configurable import dicts_in
from tests.ops.table import CASES, find
from tests.ops.test_table import gives_a_model
from tests.oracle.table import rows

HUGE = (10**9, 10**12, 3 * 10**7, 10**5, -(10**9))
SECONDS, BYTES = 10, 2**30


class TooSlow(BaseException):
    pass


def of_layer(case, most_inputs):
    arrays = [np.asarray(x) for x in case.arrays(np.random.default_rng(0))[:most_inputs]]
    dtypes = ["string" if x.dtype.kind in "OU" else x.dtype for x in arrays]
    inputs = [deepkit.Input(x.shape[1:], dtype=t) for x, t in zip(arrays, dtypes, strict=True)]
    layer = case.make(deepkit, layers)
    return deepkit.Model(inputs, layer(inputs if inputs[1:] else inputs[0]))


def of_op(case):
    case = dataclasses.replace(case, then=lambda y: y)
    inputs = [deepkit.Input(batch_shape=x.shape) for x in case.draw(np.random.default_rng(0))]
    return deepkit.Model(inputs, case.call(find(ops, case.name), inputs))


def compiled_with(case, argument, module):
    model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2)])
    made = case.make(deepkit, module)
    model.compile(**{"loss": "mse", argument: [made] if argument == "metrics" else made})
    return model


def makers():
    for kind, most_inputs in (("LAYERS", None), ("ENCODERS", 1)):
        for case in rows(kind):
            yield case.name, lambda case=case, most=most_inputs: of_layer(case, most)
    for case in filter(gives_a_model, CASES):
        yield case.name, lambda case=case: of_op(case)
    for kind, argument in (("LOSSES", "loss"), ("METRICS", "metrics"), ("OPTIMIZERS", "optimizer")):
        module = getattr(deepkit, kind.lower())
        for case in rows(kind):
            yield case.name, lambda c=case, a=argument, m=module: compiled_with(c, a, m)


def changes(config):
    """Yield each place that holds a number or None, as its name and a list of (owner, key)."""

    def inside(owner, key):
        if isinstance(owner[key], list):
            return [x for place in range(len(owner[key]))[:4] for x in inside(owner[key], place)]
        return [(owner, key)] if owner[key] is None or type(owner[key]) in (int, float) else []

    for owner in dicts_in(config):
        for key in owner.keys() - {"registered_name", "module", "keras_history"}:
            places = inside(owner, key)
            yield from ((key, [place]) for place in places)
            if places[1:]:
                yield key, places


def load(members, config, path):
    """Return what is wrong with the way that loading ends, if anything."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"config.json": json.dumps(config)}).items():
            archive.writestr(name, content)
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        deepkit.models.load_model(path)
    except ValueError as error:
        return "out of memory" if "Memory" in str(error) or "allocate" in str(error) else None
    except TooSlow:
        return "too slow"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None


def stop(number, frame):
    raise TooSlow


def main(count, folder):
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, stop)
    dice, every, path = random.Random(0), [*makers()], Path(folder, "m.keras")
    ops.matmul(np.ones((300, 300)), np.ones((300, 300)))  # BLAS takes its memory now
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + BYTES,) * 2)
    tried = 0
    for name, make in dice.sample(every, min(count // 5, len(every))):
        try:
            make().save(path)
        except (ValueError, TypeError):  # it needs data first, or more than one tensor
            continue
        with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
            members = {each: archive.read(each) for each in archive.namelist()}
        config = json.loads(members["config.json"])
        trials = [
            (*each, huge) for each in sorted(changes(config), key=lambda x: x[0]) for huge in HUGE
        ]
        for key, places, huge in dice.sample(trials, min(max(count // len(every), 5), len(trials))):
            before = [owner[place] for owner, place in places]
            for owner, place in places:
                owner[place] = huge
            if fault := load(members, config, path):
                print(f"{name}: {key} {before} = {huge}: {fault}", flush=True)
            for (owner, place), value in zip(places, before, strict=True):
                owner[place] = value
            tried += 1
    print(f"tried {tried}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(int(sys.argv[1]), folder)
