"""Data sets from text, CSV and TFRecord files, and images from their bytes."""

import gzip
import io
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from deepkit import data
from deepkit.data import Dataset, RaggedTensor

RECORDS = [b"first", b"", b"ends in zeros\0\0"]
TABLE = 'id,price,name\n1,2.5,"Smith, É"\n2,,b\n'


def values(dataset):
    return list(dataset.as_numpy_iterator())


def put(folder, content, name="file"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def written(path, compression=None, records=RECORDS):
    with data.TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_records_come_back_and_any_cut_is_an_error(compression, tmp_path):
    path = written(tmp_path / "a", compression)
    assert values(Dataset.from_tfrecords([path, path], compression)) == RECORDS * 2
    whole = path.read_bytes()
    for length in set(range(1, len(whole))) - ({21, 37} if compression is None else set()):
        with pytest.raises(ValueError, match=r"cut can't be read from record \d on"):
            values(Dataset.from_tfrecords(put(tmp_path, whole[:length], "cut"), compression))


def test_any_damaged_byte_is_found_and_can_be_passed_over(tmp_path):
    whole = written(tmp_path / "good").read_bytes()
    for place in range(len(whole)):
        bad = put(tmp_path, whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        before = (place >= 21) + (place >= 37)
        with pytest.raises(ValueError, match=f"record {before + 1} on.*damaged"):
            values(Dataset.from_tfrecords(bad))
        both = Dataset.from_tfrecords([bad, tmp_path / "good"]).ignore_errors()
        assert values(both) == RECORDS[:before] + RECORDS


@pytest.mark.parametrize(
    "content",
    [
        "é\n\nb".encode(),
        "é\r\n\r\nb\r\n".encode("utf-8-sig"),
        "é\r\rb".encode(),
        gzip.compress("é\n\nb\n".encode(), mtime=0),  # or the time is part of the name
    ],
)
def test_lines_however_they_were_saved(content, tmp_path):
    assert values(Dataset.from_text_lines(put(tmp_path, content))) == ["é", "", "b"]


def test_lines_that_are_no_text_or_cut_off(tmp_path):
    with pytest.raises(ValueError, match=r"Line 2 of .* isn't text in utf-8"):
        values(Dataset.from_text_lines(put(tmp_path, b"a\n\xff\n"), "utf-8"))
    with pytest.raises(ValueError, match="cut off"):
        values(Dataset.from_text_lines(put(tmp_path, gzip.compress(b"a\n" * 99)[:-9])))


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        "sep=;\nid;price;name\n1;2.5;Smith, É\n2;NA;b\n;;\n",
        "id\tprice\tname\n1\t2.5\tSmith, É\n2\t\tb",
    ],
)
def test_csv_rows_get_names_and_dtypes(content, tmp_path):
    x, y = Dataset.from_csv(put(tmp_path, content), "id").batch(2).get_single_element()
    assert (y.tolist(), y.dtype, x["name"].tolist()) == ([1, 2], "int32", ["Smith, É", "b"])
    np.testing.assert_array_equal(x["price"].numpy(), np.float32([2.5, np.nan]), strict=True)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TABLE + "3,4\n", {}, "Line 4 .* has 2 cells"),
        (TABLE + '3,4,"open\n', {}, "Line 4 .* quotation mark"),
        (TABLE, {"label": "prize"}, "no column 'prize'.*price"),
        (TABLE, {"dtypes": {"price": "int32"}}, "Line 2 .* 'price'"),
        ("a;b\n1,5;2\n", {}, "line 2 .* '1,5'"),
        ("1,2\n3,4\n", {}, "a name of its own"),
        ("a\n" + "1\n" * 1000 + "1.5\n", {}, "Line 1002 .*dtypes="),
    ],
    ids=range(7),
)
def test_csv_faults_name_their_line(content, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        values(Dataset.from_csv(put(tmp_path, content), **options))


@pytest.mark.parametrize("source", ["from_text_lines", "from_csv", "from_tfrecords"])
def test_memory_stays_flat(source, tmp_path):
    rows = [b"text\n"] + [b"x" * 2000 + b"\n"] * 12_000
    path = written(tmp_path / "a", None, rows) if "tf" in source else put(tmp_path, b"".join(rows))
    tracemalloc.start()
    try:
        count = sum(1 for _ in getattr(Dataset, source)(path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count >= 12_000 and peak < path.stat().st_size / 3


def test_images_are_decoded_upright_and_damage_names_the_file(tmp_path, rng):
    pixels, exif = rng.integers(0, 256, (4, 6, 3), "uint8"), Image.Exif()
    assert data.decode_image(data.encode_image(pixels)).tolist() == pixels.tolist()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", exif=exif)
    as_saved = np.asarray(Image.open(file))
    photo = data.read_file(put(tmp_path, file.getvalue()))
    assert data.decode_image(photo, upright=False).tolist() == as_saved.tolist()
    assert data.decode_image(photo).tolist() == np.rot90(as_saved, -1).tolist()
    put(tmp_path, file.getvalue()[:-20], "torn")
    images = Dataset.list_files(tmp_path / "*").map(lambda x: data.decode_image(data.read_file(x)))
    with pytest.raises(ValueError, match="torn"):
        values(images)
    assert len(values(images.shuffle(200).batch(1).prefetch().ignore_errors())) == 1


def test_only_a_whole_pass_is_kept_on_disk(tmp_path):
    rows = RaggedTensor.from_rows([["é"], [], ["a", "b"]])
    source = Dataset.from_tensor_slices({"n": [1.5, 2, 3], "rows": rows}).batch(2)
    cached = source.cache(tmp_path / "cache")
    next(iter(cached))
    assert not list(tmp_path.glob("*.records"))
    values(cached)
    source.save(tmp_path / "saved")
    for again in (Dataset.range(0).cache(tmp_path / "cache"), Dataset.load(tmp_path / "saved")):
        assert [(x["n"].tolist(), x["rows"].to_list()) for x in again] == [
            ([1.5, 2], [["é"], []]),
            ([3], [["a", "b"]]),
        ]


def test_sampling_and_resampling_reach_their_shares():
    zeros, ones = (Dataset.from_tensors(n).repeat() for n in (0, 1))
    mixed = Dataset.sample_from_datasets([zeros, ones], [4, 1], seed=0).take(4000)
    assert np.mean(values(mixed)) == pytest.approx(0.2, abs=0.02)
    even = values(mixed.rejection_resample(lambda n: n, [0.5, 0.5], seed=0))
    assert np.mean(even) == pytest.approx(0.5, abs=0.04)
    with pytest.raises(ValueError, match="each of the 2 data sets"):
        Dataset.sample_from_datasets([zeros, ones], [1])


def test_ignore_errors_keeps_faults_of_the_code():
    with pytest.raises(TypeError):
        values(Dataset.range(3).map(lambda n: len(None)).ignore_errors())
