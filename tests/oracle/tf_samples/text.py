"""Strings, lookup tables, and ragged and sparse tensors."""

from pathlib import Path

from tests.oracle.tf_samples.calls import calls

_NUMBERS = "tf.ragged.constant([[3.0, 1.0, 4.0], [], [5.0, 9.0]])"
_DEEP = "tf.ragged.constant([[[1, 2], []], [], [[3], [4, 5, 6]]])"
_WORDS = "tf.ragged.constant([['a b', 'c'], [], ['Dé']])"
_SPARSE = "tf.SparseTensor([[0, 1], [1, 0], [2, 3]], [1.0, 2.0, 3.0], [3, 4])"
_MIXED = "tf.SparseTensor([[0, 2], [0, 1]], [1.0, 2.0], [3, 4])"
_SETS = "tf.constant([[2, 3, 5, 3], [7, 9, 0, 0]]), tf.constant([[4, 5, 6], [9, 10, 0]])"
_PAIRS = "tf.lookup.KeyValueTensorInitializer(['a', 'é'], tf.range(2, dtype=tf.int64))"

SAMPLES = calls(
    "tf.strings",
    rf"""
    as_string y | n | y > 0 | y, precision=2 | y, scientific=True | y, shortest=True
    as_string n, width=3, fill='0' | y, 1, width=7 | {_NUMBERS}
    bytes_split 'é!' | ['ab', '']
    join ['a', 'b'] | [['a', 'b'], 'é'], '-' | [{_WORDS}, '!']
    length ['café', ''] | 'café', unit='UTF8_CHAR' | {_WORDS} | b'a\0'
    lower ['Él Dijo'] | ['Él Dijo'], encoding='utf-8' | {_WORDS} | b'\xffA'
    upper ['él dijo'] | 'él', 'utf-8'
    ngrams ['a', 'b', 'c'], 2 | [['a', 'b', 'c']], [1, 2], '_' | {_WORDS}, 2
    reduce_join [['a', 'b'], ['c', 'd']] | [['a', 'b'], ['c', 'd']], 0, True, ' '
    reduce_join [['a', 'b'], ['c', 'd']], [1, 0] | {_WORDS}, -1, separator='+' | {_WORDS}
    regex_full_match ['ab', 'abc', 'é'], 'a.|.'
    regex_replace ['a, b!'], '[,!]', '' | ['abab'], '(a)', r'<\1>', False | 'baac', 'a*', '-'
    regex_replace b'a<br />b', b'<br\\s*/?>', b' ' | 'é, b[1]!', '[[:punct:]]', r' \0 '
    regex_replace 'ñé_1', r'\w', '.' | '¿Qué?', '[^ a-z.?!,¿]', '' | {_WORDS}, ' ', r'\\'
    split ' a  b ' | 'a,,b,c', sep=',', maxsplit=2 | ['a b', '', 'c'] | '', ',' | {_WORDS}
    split 'a b c ', maxsplit=1 | 'a b', '' | tf.constant('a/b'), tf.constant('/')
    strip [' a\n', '\tb c ']
    substr ['hello', 'é!!'], 1, 2 | 'hello', [0, -2], [1, 9] | 'été', 1, 2, unit='UTF8_CHAR'
    substr 'hello', 1, -1
    to_hash_bucket_fast ['Hello', 'é', ''], 1000
    to_number ['1.5', ' -2e3', 'inf'] | ['7', '-8'], tf.int32 | '12345678901', out_type=tf.int64
    unicode_decode 'café', 'UTF-8' | ['咖啡', ''], 'UTF8' | b'a\xff', 'UTF-8'
    unicode_encode [99, 233], 'UTF-8' | [[99], [21654]], 'UTF-16-BE' | {_DEEP} + 64, 'UTF-8'
    unicode_split 'café', 'UTF-8' | ['咖啡', 'a'], input_encoding='UTF-8'
    """,
)
SAMPLES |= calls("tf", "as_string n")
SAMPLES |= calls("tf.compat", "as_bytes 'é' | b'a'\nas_str b'a'\nas_text 'é'.encode()")
SAMPLES |= calls(
    "tf.ragged",
    f"""
    boolean_mask {_NUMBERS}, {_NUMBERS} > 3 | y, y > 0 | {_NUMBERS}, [True, False, True]
    constant [[1, 2], [3]] | [[], []] | [1, 2] | [[[1, 2]], [[3, 4], [5, 6]]], ragged_rank=1
    constant [[1], [2, 3]], tf.float32 | [np.arange(2), np.arange(3)] | [['a'], []]
    map_flat_values tf.add, {_DEEP}, 1
    range [3, 0, 2] | [0, 5], 8, 2 | [1.5]
    stack [n, n[:1]] | [{_NUMBERS}, {_NUMBERS}[:1]] | [{_NUMBERS}, {_NUMBERS}], 1
    """,
)
SAMPLES |= calls(
    "tf.sparse",
    f"""
    from_dense n | tf.nn.relu(y)
    reorder {_MIXED}
    sparse_dense_matmul {_SPARSE}, y, adjoint_b=True | {_SPARSE}, y, True | m, {_SPARSE}
    to_dense {_SPARSE} | {_SPARSE} * 2.0, -1.0 | {_SPARSE} / x | {_MIXED}, validate_indices=False
    transpose {_SPARSE}
    """,
)
SAMPLES |= calls(
    "tf.sets",
    f"""
    difference {_SETS} | {_SETS}, False
    intersection {_SETS}
    size tf.sets.union({_SETS})
    union {_SETS}
    """,
)
_USES = """
    r.to_tensor(); r.to_tensor(-1.0, shape=[2, 4]); r[0]; r[1:]; r[:, 1:]; r[:, -1:]; r[-1, 0];
    r.row_lengths(); r.nrows(); r.bounding_shape(); r.value_rowids(); r.to_sparse(); r * r - 1;
    r + tf.constant([[1.0], [2.0], [3.0]]); r.to_list(); r.numpy()[2]; tf.concat([r, r], 0);
    tf.concat([r, m], axis=1); tf.cast(r, tf.int32); tf.size(r); tf.gather(r, [2, 0]);
    tf.expand_dims(r, 0).to_list(); tf.stack([r, r]); tf.square(r); tf.math.log(r);
    tf.maximum(r, 4.0); tf.where(r > 3, r, 0.0); tf.reduce_sum(r); tf.reduce_sum(r, 1);
    tf.reduce_sum(r, axis=0); tf.reduce_mean(r[::2], 1); tf.reduce_mean(r, 0); tf.reduce_max(r, 1);
    tf.reduce_min(r, -1); tf.reduce_prod(r, 1); tf.reduce_any(r > 4, 1); tf.reduce_all(r > 4, 1);
    d.to_tensor(); d.merge_dims(0, 1); d.merge_dims(1, 2); d.row_lengths(2); d[:, :, :1];
    d.flat_values; tf.reduce_sum(d, 2); tf.concat([d, d], 2); tf.gather(tf.range(7) * 2, d);
    tf.one_hot(d, 7); tf.RaggedTensor.from_tensor([[1, 0, 2, 0], [0, 0, 0, 0]], padding=0);
    tf.RaggedTensor.from_tensor(x, [1, 0, 9]); tf.RaggedTensor.from_row_lengths(n, [2, 0, 1]);
    tf.RaggedTensor.from_row_splits(n, [0, 0, 3]); tf.RaggedTensor.from_sparse(r.to_sparse());
    tf.RaggedTensor.from_value_rowids(n, [0, 2, 2], 4); refuses(lambda: r[:, 1]);
    int(tf.shape(r)[0])
"""
SAMPLES["tf.RaggedTensor"] = [
    f"(lambda r, d: {use.strip()})({_NUMBERS}, {_DEEP})" for use in _USES.split(";")
]
SAMPLES["tf.SparseTensor"] = [
    f"refuses(lambda: {_SPARSE} + 1.0)",
    f"refuses(lambda: tf.sparse.to_dense({_MIXED}))",
    f"tf.data.Dataset.from_tensor_slices({_SPARSE}).batch(2)",
]
SAMPLES["tf.strings.to_number"] += ["refuses(lambda: tf.strings.to_number('1.5', tf.int32))"]
SAMPLES["tf.strings.lower"] += [
    "'é' + tf.strings.lower(['A']) + 'b'",
    "tf.strings.lower('A') == 'a'",
    "tf.strings.lower('A') + 'b'",
]
SAMPLES["tf.lookup"] = [
    f"tf.lookup.StaticHashTable({_PAIRS}, -1).lookup(tf.constant([['é', 'b']]))",
    f"tf.lookup.StaticHashTable({_PAIRS}, -1)[tf.ragged.constant([['a'], []])]",
    f"tf.lookup.StaticVocabularyTable({_PAIRS}, 1000).lookup(tf.constant(['a', 'b', 'ü']))",
    f"tf.lookup.StaticVocabularyTable({_PAIRS}, num_oov_buckets=5).size()",
    "tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 2], ['a', 'b']), '?')[n]",
    "from_file(tf, tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER)",
    "from_file(tf, 0, 1)",
]


def from_file(tf, key, value):
    Path("words").write_bytes(b"a 7\r\nb 8\n")
    path = str(Path("words").resolve())
    pairs = tf.lookup.TextFileInitializer(path, tf.string, key, tf.int64, value, delimiter=" ")
    return tf.lookup.StaticHashTable(pairs, -1).lookup(tf.constant(["a", "b 8", "b"]))


HELPERS = {"from_file": from_file}
