import numpy as np

from tests.oracle.table import Case

_rng = np.random.default_rng(2)
AMOUNTS = _rng.lognormal(size=(730, 3)).astype("float32")
IDS = np.array([[1, 3, 3], [0, 2, 1]], "int32")
CODES, NEW_CODES = np.array([[75, 13, 75], [0, -8, 13]]), np.array([[13, 0, 14], [-7, 75, 75]])
WORDS = np.array([["b", "a", "b"], ["", "é", "c"], ["a", "Z", "b"]])
NEW_WORDS = np.array([["a", "x", "", "b"], ["é", "a word of more than sixteen bytes", "b", "b"]])
LONG = np.array(["0123456789"[: n % 10] * (1 + n // 3) for n in range(60)])
TEXTS = np.array(["The cat's hat, the END.", "École\u00a0x  a\tb\nthe", "", "a cat sat; [UNK] a"])
NEW_TEXTS = np.array([["the dog sat, the cat sat!"], ["école École\u00a0x"], ["?"]])
PADDED = {"max_tokens": 20, "pad_to_max_tokens": True}
ROW_MODES = ("one_hot", "multi_hot", "count")

LAYERS = [
    Case("Normalization", mean=[1.0, 2.0], variance=[4.0, 0.5], invert=True).on((3, 4, 2)),
    Case("CategoryEncoding", 4, "count").on(IDS),
    Case("HashedCrossing", 1000003, dtype="int32").on(IDS[0], -IDS[1]),
]

# Each is on the data to adapt to, or None, and then the data to encode.
ENCODERS = [
    Case("Normalization").on(AMOUNTS, (4, 3)),
    Case("Normalization", None).on(AMOUNTS[:, 0], (4,)),
    Case("Normalization", (1, 3), invert=True).on((5, 2, 3, 4), (2, 2, 3, 4)),
    Case("Normalization", 0).on((2, 9), (2, 9)),
    Case("Normalization", 1, 2.0, 9.0).on(None, (2, 3, 4)),
    Case("Discretization", [0.0, 1.0, 1.0, 3.0]).on(None, IDS.astype("float32")),
    Case("Discretization", num_bins=7).on(AMOUNTS, AMOUNTS),
    Case("Discretization", num_bins=3, epsilon=0.2).on(AMOUNTS[:11], AMOUNTS),
    Case("Discretization", num_bins=8).on(AMOUNTS[:1], AMOUNTS),
    *(Case("Discretization", [0.5, 2], output_mode=m).on(None, AMOUNTS[:4]) for m in ROW_MODES),
    *(Case("CategoryEncoding", 4, m).on(None, x) for m in ROW_MODES for x in (IDS, IDS[0])),
    Case("CategoryEncoding", 4, "one_hot").on(None, IDS[:, :1]),
    Case("Hashing", 1000003).on(None, LONG),
    Case("Hashing", 1000003, salt=[133, 2**40]).on(None, LONG),
    Case("Hashing", 7, mask_value="", salt=5).on(None, NEW_WORDS),
    Case("Hashing", 97, mask_value=0).on(None, NEW_CODES),
    *(Case("Hashing", 5, output_mode=mode).on(None, WORDS[:, :1]) for mode in ROW_MODES),
    Case("StringLookup").on(WORDS, NEW_WORDS),
    Case("StringLookup", 6, 3, "").on(WORDS, NEW_WORDS),
    Case("StringLookup", num_oov_indices=9, salt=3, vocabulary=["b", "a"]).on(None, NEW_WORDS),
    Case("StringLookup", mask_token="", output_mode="tf_idf", **PADDED).on(WORDS, NEW_WORDS),
    Case("StringLookup", output_mode="tf_idf").on(WORDS[:, 0], NEW_WORDS),
    *(Case("StringLookup", mask_token="", output_mode=m).on(WORDS, NEW_WORDS) for m in ROW_MODES),
    Case("IntegerLookup", num_oov_indices=3, mask_token=0).on(CODES, NEW_CODES),
    Case("IntegerLookup", num_oov_indices=9, oov_method="farmhash").on(CODES, NEW_CODES),
    Case("IntegerLookup", mask_token=0, vocabulary=[75], invert=True).on(None, IDS),
    Case("IntegerLookup", vocabulary=[75, 13], output_mode="tf_idf", idf_weights=[0.5, 2.0]).on(
        None, NEW_CODES
    ),
    Case("TextVectorization").on(TEXTS, NEW_TEXTS),
    Case("TextVectorization", 6, output_sequence_length=4).on(TEXTS, NEW_TEXTS[:, 0]),
    Case("TextVectorization", standardize="lower", split="character").on(TEXTS, NEW_TEXTS),
    Case("TextVectorization", standardize=None, ngrams=(3, 1)).on(TEXTS, NEW_TEXTS),
    Case("TextVectorization", standardize="strip_punctuation", split=None).on(WORDS, NEW_WORDS),
    Case("TextVectorization", vocabulary=["", "[UNK]", "sat", "the"]).on(None, NEW_TEXTS),
    Case("TextVectorization", ngrams=2, output_mode="tf_idf").on(TEXTS, NEW_TEXTS),
    Case("TextVectorization", output_mode="multi_hot", **PADDED).on(TEXTS, NEW_TEXTS),
    Case("TextVectorization", output_mode="count").on(TEXTS, NEW_TEXTS),
]
