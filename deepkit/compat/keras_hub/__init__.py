"""`keras_hub`, or `keras_nlp`: only the tokenizer that courses train and use by itself."""

from __future__ import annotations

from deepkit.compat.keras_hub.word_pieces import WordPieceTokenizer, compute_word_piece_vocabulary
from deepkit.compat.tf.spelling import Names


def modules() -> Names:
    return {
        "keras_hub": {},
        "keras_hub.tokenizers": {
            "WordPieceTokenizer": WordPieceTokenizer,
            "compute_word_piece_vocabulary": compute_word_piece_vocabulary,
        },
    }
