"""The stand-in for `tensorflow_datasets`."""

import json
import shutil
import types

import numpy as np
import pytest

import deepkit
from deepkit.compat import tfds as table
from deepkit.compat.tf.messages import CLASSES
from deepkit.compat.tfds.splits import SplitDict, even_shards
from tests.datasets import archives
from tests.helpers import run_python

tfds = types.SimpleNamespace(**table.modules()["tfds"])


@pytest.fixture
def digits(monkeypatch, data_folder):
    """Stand-ins for MNIST, in which an image's pixels are its row."""

    def split(count):
        rows = np.arange(count, dtype="uint8")
        return np.tile(rows[:, None, None], (28, 28)), rows % 10

    monkeypatch.setattr(deepkit.datasets.mnist, "load_data", lambda: (split(250), split(50)))


def rows(dataset):
    return [int(example["image"][0, 0, 0]) for example in tfds.as_numpy(dataset)]


def test_load_gives_dicts_pairs_batches_and_whole_arrays(digits):
    both, info = tfds.load("mnist:3.*.*", with_info=True)
    assert list(both) == ["train", "test"] and sorted(rows(both["test"])) == list(range(50))
    assert info.splits["train"].num_examples == len(both[tfds.Split.TRAIN]) == 250
    assert info.features.shape == {"image": (28, 28, 1), "label": ()}
    assert info.features["label"].names == list("0123456789") and "num_examples=50" in repr(info)
    x, y = tfds.as_numpy(tfds.load("mnist", split="test", batch_size=-1, as_supervised=True))
    assert (x.shape, x.dtype, y.dtype) == ((50, 28, 28, 1), "uint8", "int64")
    assert x[:, 0, 0, 0].tolist() == rows(both["test"]) and (x[:, 0, 0, 0] % 10 == y).all()
    batches = tfds.load("mnist", split={"a": "test"}, batch_size=32)["a"]
    assert [len(batch["label"]) for batch in batches] == [32, 18]


def test_the_order_is_that_of_tensorflow_datasets(digits):
    """These are the rows that its release 4.9.10 puts first in a split of 50 called "test"."""
    assert rows(tfds.load("mnist", split="test[:8]")) == [16, 37, 47, 36, 49, 13, 27, 30]


@pytest.mark.parametrize(
    ("spec", "part"),
    [
        ("[:10%]", np.s_[:25]),
        ("[:1%]", np.s_[:2]),  # 2.5 and 7.5 go to the even number
        ("[3%:]", np.s_[8:]),
        ("[-20%:-10%]", np.s_[200:225]),
        ("[10:20%]", np.s_[25:50]),
        ("[:12.4%]", np.s_[:31]),
        ("[1_0:-5]", np.s_[10:-5]),
        ("[0shard]", np.s_[:]),
    ],
)
def test_slices(digits, spec, part):
    (whole, sliced), info = tfds.load("mnist", split=["train", f"train{spec}"], with_info=True)
    assert rows(sliced) == rows(whole)[part]
    assert info.splits[f"train{spec}"].num_examples == len(sliced) == len(rows(whole)[part])


def test_a_union_takes_sixteen_of_each_in_turn(digits):
    train, test, union, every = tfds.load(
        "mnist", split=["train", "test", "train[:20] + test[:20]", "all"]
    )
    a, b = rows(train), rows(test)
    assert rows(union) == a[:16] + b[:16] + a[16:20] + b[16:20]
    assert sorted(rows(every)) == sorted(a + b)


def test_shards_have_the_published_lengths():
    lengths = even_shards(23262, 16)
    assert lengths == [1454] * 4 + [1453] + [1454] * 6 + [1453] + [1454] * 4
    assert even_shards(1027, 2) == [514, 513] and even_shards(3669, 4) == [917, 917, 918, 917]
    splits = SplitDict({"train": lengths})
    assert splits["train[1000:3000]"].shard_lengths == [454, 1454, 92]
    assert splits["train[-5shard:-3shard]"].shard_lengths == [1453, 1454]


def test_shuffle_files_moves_shards_and_no_more(digits, publish):
    plain, shuffled = (tfds.load("mnist", split="test", shuffle_files=x) for x in (False, True))
    assert rows(plain) == rows(shuffled)  # or `take` and `skip` would overlap
    publish("cats_vs_dogs")

    def passes(**options):
        config = tfds.ReadConfig(shuffle_seed=1, **options)
        data = tfds.load("cats_vs_dogs", split="train", shuffle_files=True, read_config=config)
        return [[example["image/filename"].numpy() for example in data] for _ in range(2)]

    first, second = passes()
    assert first != second and sorted(first) == sorted(second)
    assert passes(shuffle_reshuffle_each_iteration=False) == [first, first]


def test_images_of_many_sizes_are_padded_in_a_batch(publish):
    publish("flowers")
    x, y = tfds.as_numpy(tfds.load("tf_flowers", split="train", batch_size=-1, as_supervised=True))
    assert x.shape == (60, 4, 8, 3) and (x[:, 0, 0, 0] == 40 * y + 20).all()
    assert (x[:, 0, -1, 0] == 0).sum() == 40


@pytest.mark.parametrize("channels", ["channels_last", "channels_first"])
def test_cifar_has_both_labels_and_its_channels_last(monkeypatch, data_folder, channels):
    monkeypatch.setattr(deepkit.core.watched.defaults, "data_format", channels)
    x = np.random.default_rng(0).integers(256, size=(5, 32, 32, 3), dtype="uint8")
    given = x if channels == "channels_last" else np.moveaxis(x, -1, 1)
    labels = {"fine": np.arange(5)[:, None], "coarse": np.arange(5)[:, None] + 10}
    load = lambda mode="fine": [(given, labels[mode])] * 2  # noqa: E731
    monkeypatch.setattr(deepkit.datasets.cifar100, "load_data", load)
    data, info = tfds.load("cifar100", split="test", batch_size=-1, with_info=True)
    data = tfds.as_numpy(data)
    assert (data["image"] == x[data["label"]]).all()
    assert (data["coarse_label"] == data["label"] + 10).all()
    assert data["id"].tolist() == [b"test_0000%d" % n for n in data["label"]]
    assert [info.features[x].num_classes for x in ("label", "coarse_label")] == [100, 20]


def test_data_dir_is_where_files_go_and_download_false_stays_there(publish, tmp_path, data_folder):
    publish("imdb_reviews")
    with pytest.raises(FileNotFoundError, match=r"download=False.*mine"):
        tfds.load("imdb_reviews", data_dir=tmp_path / "mine", download=False)
    builder = tfds.builder("imdb_reviews/plain_text", data_dir=tmp_path / "mine")
    assert builder.info.features["label"].str2int("pos") == 1 and not (tmp_path / "mine").exists()
    builder.download_and_prepare()
    data = tfds.load("imdb_reviews", data_dir=tmp_path / "mine", download=False)
    assert {int(example["label"]) for example in data["unsupervised"]} == {-1}
    assert not data_folder.exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fashion-mnist", {}, "Did you mean 'fashion_mnist'"),
        ("imdb_reviews/subwords8k", {}, "TextVectorization"),
        ("mnist:1.0.0", {}, "version 3.0.1"),
        ("mnist", {"split": "tset"}, "Did you mean 'test'"),
        ("mnist", {"split": "train[5]"}, "is no split"),
        ("mnist", {"split": "train[:101%]"}, "from -100 to 100"),
        ("mnist", {"split": "train[:251]"}, "from -250 to 250"),
        ("mnist", {"split": "train[:0.8]"}, "whole numbers"),
        ("mnist", {"split": "train[9:3]"}, "holds no examples"),
        ("mnist", {"batch_size": -2}, "batch_size"),
        ("mnist", {"data_dir": "gs://bucket"}, "on this machine"),
    ],
)
def test_mistakes_are_explained(digits, name, options, message):
    with pytest.raises(ValueError, match=message):
        tfds.load(name, **options)


def test_tables_and_pictures(digits):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    data, info = tfds.load("mnist", split="test", as_supervised=True, with_info=True)
    labels = [int(label) for _, label in data.take(4)]
    frame = tfds.as_dataframe(data.take(4), info)
    assert frame["label"].tolist() == labels and frame["image"][0].shape == (28, 28, 1)
    figure = tfds.show_examples(data.batch(3), info, is_batched=True, rows=2, cols=2)
    pyplot.close(figure)
    assert [axes.get_xlabel() for axes in figure.axes] == [f"{n} ({n})" for n in labels]
    with pytest.raises(ValueError, match="is_batched"):
        tfds.show_examples(data.batch(3), info)


def test_a_course_imports_it_and_gets_bytes(publish):
    publish("imdb_reviews")
    tfds.load("imdb_reviews")
    checksum = deepkit.datasets.imdb_reviews.ARCHIVES["all"].sha256
    code = f"""
        import deepkit.compat
        deepkit.compat.install()
        import tensorflow_datasets as tfds
        archives = deepkit.datasets.imdb_reviews.ARCHIVES
        archives["all"] = archives["all"]._replace(sha256={checksum!r})
        tfds.disable_progress_bar()
        data = tfds.load("imdb_reviews", split="train", as_supervised=True, download=False)
        print(sorted(text.numpy() for text, _ in data)[0], "mnist" in tfds.list_builders())
        print(isinstance(tfds.builder("mnist").info.features["label"], tfds.features.ClassLabel))
    """
    assert run_python(code).stdout == "b'train/neg caf\\xc3\\xa9 0' True\nTrue\n"


@pytest.fixture
def prepared(tmp_path, data_folder):
    """A folder as TensorFlow Datasets writes it, with two shards of three examples."""
    folder = tmp_path / "prepared" / "birds" / "1.10.0"
    folder.mkdir(parents=True)
    kinds = {
        "image": ("Image", "image", {"dtype": "uint8", "shape": {"dimensions": ["-1", "-1", "1"]}}),
        "label": ("ClassLabel", "classLabel", {"numClasses": "2"}),
        "name": ("Text", "text", {}),
        "song": ("Tensor", "tensor", {"dtype": "float32", "shape": {"dimensions": ["-1"]}}),
    }
    fields = {x: {"pythonClassName": f"a.{a}", b: c} for x, (a, b, c) in kinds.items()}
    info = {
        "splits": [{"name": "train", "shardLengths": ["3", "3"]}],
        "supervisedKeys": {"tuple": {"items": [{"featureKey": "image"}, {"featureKey": "label"}]}},
    }
    (folder / "features.json").write_text(json.dumps({"featuresDict": {"features": fields}}))
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "label.labels.txt").write_bytes(b"tit\r\nwren\r\n")
    for shard in range(2):
        path = folder / f"birds-train.tfrecord-0000{shard}-of-00002"
        with deepkit.data.TFRecordWriter(path) as writer:
            for n in range(3 * shard, 3 * shard + 3):
                values = {
                    "image": {"bytes_list": {"value": [archives.photo(n, kind="PNG")]}},
                    "label": {"int64_list": {"value": [n % 2]}},
                    "name": {"bytes_list": {"value": [b"bird %d" % n]}},
                    "song": {"float_list": {"value": [0.5] * n}},
                }
                writer.write(CLASSES["Example"](features={"feature": values}).SerializeToString())
    shutil.copytree(folder, folder.with_name("1.9.0"))
    return folder


def test_a_prepared_folder_is_read_whatever_its_name(prepared):
    data, info = tfds.load("birds", split="train[2:5]", with_info=True, download=False)
    assert rows(data) == [2, 3, 4] and info.features["label"].names == ["tit", "wren"]
    assert (info.version, tfds.builder("birds:1.9.*").version) == ("1.10.0", "1.9.0")
    first = next(iter(tfds.as_numpy(tfds.load("birds", split="train", batch_size=2))))
    assert first["name"].tolist() == [b"bird 0", b"bird 1"] and first["image"].shape == (2, 4, 6, 1)
    assert first["song"].tolist() == [[0], [0.5]] and first["song"].dtype == "float32"
    _, labels = tfds.load("birds", split="train", batch_size=-1, as_supervised=True)
    assert labels.tolist() == [0, 1] * 3


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        ("*00001-of*", lambda content: b"", "cut off"),
        ("*00001-of*", lambda content: content[:-9], "cut off"),
        ("dataset_info.json", lambda content: content[:-9], "damaged"),
        ("features.json", lambda content: content.replace(b"Text", b"Audio"), "'name' .Audio."),
    ],
)
def test_a_prepared_folder_that_cannot_be_read_says_why(prepared, file, spoil, message):
    (path,) = prepared.glob(file)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises((ValueError, NotImplementedError), match=message):
        list(tfds.load("birds", split="train"))
