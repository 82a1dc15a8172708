"""`tf.io`, `tf.train.Example` and `tf.data`."""

import gzip
import zlib
from pathlib import Path

from google.protobuf import descriptor_pb2

from tests.oracle.tf_samples.calls import calls

_TABLE = b'id,price,name,big\r\n1,2.5,"a, ""b""",1\r\n2,,\xc3\xa9,12345678901\r\n3,4,,5\r\n'


def put(name, content):
    Path(name).write_bytes(content)
    return name


def table():
    return put("table.csv", _TABLE)


def example(tf, **columns):
    features = {name: feature(tf, values) for name, values in columns.items()}
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def feature(tf, values):
    kind = {bytes: "Bytes", float: "Float", int: "Int64"}[type(values[0])]
    held = getattr(tf.train, f"{kind}List")(value=values)
    return tf.train.Feature(**{f"{kind.lower()}_list": held})


def examples(tf):
    first = example(tf, a=[1, -2], b=[b"x", b"\0"], c=[0.5, 1.5, 2.5, 3.5], f=[1.0])
    return [first, example(tf, a=[2**40, 4], c=[9.0, 8.0])]


def features(tf):
    return {
        "a": tf.io.FixedLenFeature([2], tf.int64),
        "b": tf.io.VarLenFeature(tf.string),
        "c": tf.io.FixedLenSequenceFeature([2], tf.float32, True, -1.0),
        "d": tf.io.FixedLenFeature([], tf.string, default_value="none"),
        "e": tf.io.RaggedFeature(tf.float32, "f"),
    }


def sequence(tf):
    lists = {"w": [[b"a", b"b"], [b"c"]], "n": [[1], [2]]}
    lists = {k: tf.train.FeatureList(feature=[feature(tf, x) for x in v]) for k, v in lists.items()}
    return tf.train.SequenceExample(
        context=tf.train.Features(feature={"a": feature(tf, [7])}),
        feature_lists=tf.train.FeatureLists(feature_list=lists),
    ).SerializeToString()


def records(tf, name, options=None, count=3):
    with tf.io.TFRecordWriter(name, options) as writer:
        for number in range(count):
            writer.write(name.encode() + b"\0" * number)
    return name


def content(name, unpack=bytes):
    return unpack(Path(name).read_bytes())


def described():
    file = descriptor_pb2.FileDescriptorProto(name="p.proto", syntax="proto3")
    person = file.message_type.add(name="Person")
    person.field.add(name="id", number=1, type=5, label=1)
    person.field.add(name="mail", number=2, type=9, label=3)
    files = descriptor_pb2.FileDescriptorSet(file=[file])
    return put("p.desc", files.SerializeToString())


def housework(tf):
    g = tf.io.gfile
    g.makedirs("a/b")
    g.mkdir("a/c")
    with g.GFile("a/b/one", "w") as file:
        file.write("é\r\n")
        file.write(b"two\n")
    g.copy("a/b/one", "a/two")
    g.rename("a/two", g.join("a", "three"))
    seen = [g.GFile("a/three").readlines(), g.GFile("a/three", "rb").read(), [*g.GFile("a/three")]]
    seen += [sorted(g.listdir("a")), sorted(g.glob("a/*")), g.stat("a/three").length]
    seen += [sorted((top, sorted(dirs), names) for top, dirs, names in g.walk("a"))]
    g.remove("a/three")
    g.rmtree("a/b")
    return [*seen, g.exists("a/three"), g.isdir("a/b"), g.isdir("a/c")]


def lengths(tf, *sizes):
    return tf.data.Dataset.from_tensor_slices(list(sizes)).map(lambda n: tf.range(n) + 1)


def by_name(batches):
    return [[(name, x[name]) for name in x] + [y] for x, y in batches]


def saved(tf, dataset):
    dataset.save("saved")
    return tf.data.Dataset.load("saved")


HELPERS = {"gzip": gzip, "zlib": zlib} | {
    each.__name__: each
    for each in (put, table, example, examples, features, sequence, records, content, described,
                 housework, lengths, by_name, saved)
}  # fmt: skip
SAMPLES = calls(
    "tf.io",
    r"""
    decode_base64 ['YT8_', 'YQ', 'YQ==']
    decode_csv '1, 2.5,"a,""b"', [0, 0.0, ''] | ['1,', ',b'], [[7], ['z']]
    decode_csv '1;?;"', [0, 9.0, ''], ';', False, na_value='?' | '1,2,3', [0], select_cols=[1]
    decode_csv b'4.5', [tf.constant([], tf.float32)]
    decode_proto b'\x08\x07\x12\x01a\x12\x00', 'Person', ['id'], [tf.int32], described()
    decode_proto [b'', b'\x12\x01a\x12\x00'], 'Person', ['mail'], [tf.string], described()
    decode_raw b'\1\0\0\0', tf.uint8 | [b'ab', b'cd'], tf.int16, False
    decode_raw [b'a', b'bcd'], tf.uint8, fixed_length=2
    encode_base64 ['a??', 'a'] | 'a', pad=True
    parse_example examples(tf), features(tf) | examples(tf)[0], features(tf)
    parse_single_example examples(tf)[0], features(tf) | examples(tf)[1], features(tf)
    parse_tensor tf.io.serialize_tensor(y), tf.float32 | tf.io.serialize_tensor(['a']), tf.string
    read_file put('a', b'\xff\r\n\0') | tf.constant(put('é', b''))
    serialize_sparse tf.sparse.from_dense(n)
    serialize_tensor y | 3 | [['a', 'é']] | y > 0 | tf.zeros([0, 2], tf.int64) | np.uint8([1])
    """,
)
_READ = "tf.io.parse_single_example(examples(tf)[1], {%s})"
_CSV = "tf.data.experimental.make_csv_dataset(table(), 2, shuffle=False, label_name='id', %s)"
SAMPLES["tf.io.decode_csv"] += [
    f"refuses(lambda: tf.io.decode_csv({line!r}, [0, tf.constant([], tf.float32)]))"
    for line in ("1", "1,", "1.5,2", "1,2,3", '1,"2')
]
SAMPLES["tf.io.parse_single_example"] += [
    f"refuses(lambda: {_READ % each})"
    for each in (
        "'a': tf.io.FixedLenFeature([], tf.int64)",
        "'a': tf.io.FixedLenFeature([2], tf.float32)",
        "'z': tf.io.FixedLenFeature([], tf.int64)",
    )
]
SAMPLES |= {
    "tf.io.gfile": ["housework(tf)", "refuses(lambda: tf.io.gfile.copy(table(), put('a', b'')))"],
    "tf.io.matching_files": ["[table(), len(tf.io.matching_files('*.csv'))]"],
    "tf.io.write_file": ["[tf.io.write_file('a/b', 'é') is None, content('a/b')]"],
    "tf.io.parse_single_sequence_example": [
        "tf.io.parse_single_sequence_example(sequence(tf), {'a': tf.io.VarLenFeature(tf.int64)}, "
        "{'n': tf.io.FixedLenSequenceFeature([], tf.int64), 'w': tf.io.VarLenFeature(tf.string)})"
    ],
    "tf.train.Example": [
        f"example(tf, a={values})" for values in ([1, -(2**40)], [0.1], [b"\xff", b""])
    ],
    "tf.io.TFRecordWriter": [
        "content(records(tf, 'a'))",
        "content(records(tf, 'a', 'GZIP'), gzip.decompress)",
        "content(records(tf, 'a', tf.io.TFRecordOptions('ZLIB')), zlib.decompress)",
    ],
    "tf.data.TFRecordDataset": [
        "tf.data.TFRecordDataset(records(tf, 'a', 'ZLIB'), 'ZLIB')",
        "tf.data.TFRecordDataset([records(tf, x) for x in 'abc'], num_parallel_reads=2)",
        "tf.data.TFRecordDataset(tf.data.Dataset.from_tensors(records(tf, 'a')))",
        "refuses(lambda: [*tf.data.TFRecordDataset(put('b', content(records(tf, 'a'))[:-1]))])",
    ],
    "tf.data.TextLineDataset": [
        r"tf.data.TextLineDataset(put('a', b'\xef\xbb\xbfa\r\n\n\xffb\rc\nd'))",
        r"tf.data.TextLineDataset(put('a', gzip.compress(b'a\nb\n')), 'GZIP')",
        r"tf.data.TextLineDataset([put('a', b'a\nb'), table()], num_parallel_reads=2)",
    ],
    "tf.data.FixedLengthRecordDataset": [
        "tf.data.FixedLengthRecordDataset(put('a', b'<<abcdef>'), 3, 2, 1)",
        "refuses(lambda: [*tf.data.FixedLengthRecordDataset(put('a', b'abcd'), 3)])",
    ],
    "tf.data.experimental.CsvDataset": [
        "tf.data.experimental.CsvDataset(table(), [0, [7.0], ['?'], tf.int64], header=True)",
        "tf.data.experimental.CsvDataset([table()], [''], select_cols=[2])",
    ],
    "tf.data.experimental.make_csv_dataset": [
        f"by_name({_CSV % 'num_epochs=1'})",
        f"by_name({_CSV % ''}.take(3))",
        f"by_name({_CSV % 'num_epochs=2, select_columns=[1, 0], column_defaults=[0.0, -1.0]'})",
    ],
    "tf.py_function": [
        "tf.py_function(lambda a, b: (a.numpy() * 2, b), [n, 'é'], [tf.int32, tf.string])",
        "tf.py_function(lambda a: len(a.numpy().decode()), ['é'], tf.int64)",
        "tf.py_function(Tout=tf.float32)(lambda a: a * 2)(x)",
    ],
    "tf.numpy_function": [
        "tf.numpy_function(np.cumsum, [x], tf.float32)",
        "[*tf.data.Dataset.from_tensors('a').map("
        "lambda a: tf.numpy_function(bytes.upper, [a], tf.string))]",
        "refuses(lambda: [*tf.data.Dataset.range(1).map("
        "lambda a: tf.numpy_function(np.sqrt, [a], tf.float32))])",
    ],
}
_STEPS = """
    D.range(1).get_single_element(); D.range(9).batch(4).rebatch(3);
    D.range(9).batch(4).rebatch([1, 3], True); lengths(tf, 2, 0, 3).ragged_batch(2);
    D.from_tensor_slices((tf.ragged.range([2, 0, 3]), n)).batch(2);
    D.from_tensor_slices(tf.ragged.range([2, 0, 3])).batch(2).unbatch().map(tf.reduce_sum);
    D.from_tensor_slices(['a b', 'c']).batch(2).map(tf.strings.split);
    lengths(tf, 1, 5, 2, 7, 3, 4, 1).bucket_by_sequence_length(tf.size, [3, 6], [2, 2, 1]);
    lengths(tf, 1, 4).bucket_by_sequence_length(tf.size, [3, 6], [2] * 3, None, -1, True);
    D.range(7).group_by_window(lambda i: i % 2, lambda key, part: part.batch(3), 3);
    D.range(5).scan(np.int64(1), lambda total, i: (total + i, total)); D.counter(3, 2).take(3);
    D.range(9).take_while(lambda i: i < 3); D.from_tensor_slices(n).unique();
    D.choose_from_datasets([D.range(2), D.range(5, 9)], D.range(2).repeat());
    E.choose_from_datasets([D.range(2), D.range(5, 9)], D.range(2).repeat(9));
    D.sample_from_datasets([D.range(2), D.range(5, 9)], [0.0, 1.0]);
    sorted(map(int, E.sample_from_datasets([D.range(2), D.range(5, 9)], seed=1)));
    D.from_tensor_slices(['1', 'a', '3']).map(tf.strings.to_number).ignore_errors();
    D.from_tensor_slices(['1', 'a']).map(tf.strings.to_number).apply(E.ignore_errors());
    saved(tf, D.from_tensor_slices({'a': y, 'b': ['p', 'q', 'é']}));
    D.range(3).cache('c').repeat(2);
    D.range(3).with_options(tf.data.Options()); E.Counter().take(2).batch(2).apply(E.unbatch());
    lengths(tf, 2, 1).apply(E.dense_to_ragged_batch(2)); int(E.AutoShardPolicy.DATA);
    len(D.range(4).filter(lambda i: i > 1).apply(E.assert_cardinality(2)));
    refuses(lambda: [*D.range(4).apply(E.assert_cardinality(2))])
"""
SAMPLES["tf.data.Dataset"] = [
    f"(lambda D, E: {step.strip()})(tf.data.Dataset, tf.data.experimental)"
    for step in _STEPS.split(";")
]
