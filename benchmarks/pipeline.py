"""What the input pipeline costs: augmentation in `Dataset.map`, and a folder of JPEGs.

    python benchmarks/pipeline.py [maps] [folder]

`maps` trains the README's model for an epoch of 54,000 digits, with the same three augmentation
layers in different places. `folder` reads JPEGs of about 500x375 as batches of 224x224, each
contestant in a fresh process, and then ten times as many for the memory. The best round counts.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FILES, ROUNDS = 1000, 5


def maps() -> None:
    import deepkit
    from deepkit import layers

    rng = np.random.default_rng(0)
    x, y = rng.random((54_000, 28, 28, 1), "float32"), rng.integers(10, size=54_000)
    samples = deepkit.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x))

    def augmentation() -> deepkit.Model:
        moves = [layers.RandomRotation(0.05), layers.RandomZoom(0.1)]
        return deepkit.Sequential([*moves, layers.RandomTranslation(0.1, 0.1)])

    def augment():
        moves = augmentation()
        return lambda x, y: (moves(x, training=True), y)

    def convnet(*first: deepkit.Model) -> deepkit.Model:
        stack = [layers.Conv2D(32, 3, activation="relu"), layers.MaxPooling2D()]
        stack += [layers.Conv2D(64, 3, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
        stack += [layers.Dropout(0.5), layers.Dense(10, activation="softmax")]
        model = deepkit.Sequential([deepkit.Input((28, 28, 1)), *first, *stack])
        model.compile("adam", "sparse_categorical_crossentropy")
        return model

    runs = {
        "in the model": (convnet(augmentation()), samples.batch(128)),
        "batch, map": (convnet(), samples.batch(128).map(augment())),
        "batch, map, prefetch": (convnet(), samples.batch(128).map(augment(), -1).prefetch()),
        "map, batch": (convnet(), samples.map(augment()).batch(128)),
        "map, batch, prefetch": (convnet(), samples.map(augment(), -1).batch(128).prefetch()),
        "map, shuffle, batch": (convnet(), samples.map(augment()).shuffle(1000).batch(128)),
    }
    best = dict.fromkeys(runs, np.inf)
    for _ in range(ROUNDS):
        for name, (model, data) in runs.items():
            start = time.perf_counter()
            model.fit(data, verbose=0)
            best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        print(f"{name:<24}{seconds:6.2f} s an epoch{seconds / best['in the model']:6.2f}x")


def write_pictures(root: Path) -> None:
    """Smooth shapes with some grain, which compress as photographs do. Links make up the many."""
    from PIL import Image

    rng = np.random.default_rng(0)
    for number in range(FILES):
        size = tuple(rng.permutation([500, rng.integers(300, 450)]).tolist())
        coarse = Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype="uint8"))
        smooth = np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))
        grainy = (smooth + rng.normal(0, 6, (*smooth.shape[:2], 1))).clip(0, 255).astype("uint8")
        few, many = (root / name / f"class{number % 2}" for name in ("few", "many"))
        for each in (few, many):
            each.mkdir(parents=True, exist_ok=True)
        Image.fromarray(grainy).save(few / f"{number}.jpg", quality=80)
        for copy in range(10):
            os.link(few / f"{number}.jpg", many / f"{number}_{copy}.jpg")


def read(contestant: str, path: str, passes: str) -> None:
    if contestant == "deepkit":
        from deepkit import utils
    else:
        from keras import utils
    data = utils.image_dataset_from_directory(path, image_size=(224, 224), verbose=False)
    speeds = []
    for _ in range(int(passes)):
        start = time.perf_counter()
        speeds.append(sum(len(labels) for _, labels in data) / (time.perf_counter() - start))
    # `getrusage` would count the parent's peak too.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps([max(speeds), int(peak) / 1e3]))


def folder() -> None:
    def run(contestant: str, path: Path, passes: int) -> list[float]:
        command = [sys.executable, __file__, "read", contestant, str(path), str(passes)]
        settings = os.environ | {"KERAS_BACKEND": "tensorflow"}
        return json.loads(subprocess.run(command, env=settings, capture_output=True).stdout)

    with tempfile.TemporaryDirectory() as name:
        write_pictures(root := Path(name))
        contestants = ("deepkit", "tf.data")
        rounds = [[run(each, root / "few", 4) for each in contestants] for _ in range(ROUNDS)]
        for contestant, (speed, memory) in zip(contestants, np.max(rounds, 0), strict=True):
            more = run(contestant, root / "many", 1)[1]
            print(
                f"{contestant:<10}{speed:6.0f} images/s{memory:6.0f} MB; ten times: {more:.0f} MB"
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["read"]:
        read(*sys.argv[2:])
    else:
        for part in sys.argv[1:] or ("maps", "folder"):
            {"maps": maps, "folder": folder}[part]()
