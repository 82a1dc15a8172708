import numpy as np

from tests.oracle.table import Case

STEPS = (3, 5, 4)
IDS = np.array([[1, 4, 2, 0], [0, 3, 3, 1]], "int32")
PADDED = np.float32([[[1, -1], [-1, -1], [2, 3]], [[-1, -1], [0, 0], [-1, -1]]])
FIRST = {"data_format": "channels_first"}
ALL = {"return_sequences": True, "return_state": True}
DROPOUT = {"dropout": 0.2, "recurrent_dropout": 0.3}
PENALTIES = {
    "kernel_regularizer": "l2",
    "recurrent_regularizer": "l1",
    "bias_regularizer": "l2",
    "recurrent_constraint": lambda keras: keras.constraints.MaxNorm(0.8),
}


def gru(keras, **options):
    return keras.layers.GRU(2, **options)


LAYERS = [
    Case("Embedding", 5, 3, "normal", "l2", "non_neg", mask_zero=True).on(IDS),
    Case("ReversibleEmbedding", 5, 3, mask_zero=True).on(IDS),
    Case("ReversibleEmbedding", 5, 4, True, "normal", "l2", logit_soft_cap=2.0).on(
        STEPS, reverse=True
    ),
    Case("Masking", -1.0).on(PADDED),
    Case("SimpleRNN", 3, "relu", go_backwards=True, return_sequences=True, **PENALTIES).on(STEPS),
    Case("LSTM", 3).on(STEPS),
    Case("LSTM", 3, "softsign", "tanh", False, unroll=True, **ALL).on((3, 2, 4)),
    Case("GRU", 3, **ALL).on(STEPS),
    Case("GRU", 3, reset_after=False, **DROPOUT).on(STEPS, is_random=True),
    Case("RNN", lambda keras: [keras.layers.LSTMCell(3), keras.layers.GRUCell(2)]).on(STEPS),
    Case("Bidirectional", lambda keras: gru(keras, **ALL)).on(STEPS),
    Case(
        "Bidirectional",
        lambda keras: gru(keras, go_backwards=True, **ALL),
        backward_layer=lambda keras: gru(keras, **ALL),
    ).on(STEPS),
    Case("TimeDistributed", lambda keras: keras.layers.Conv1D(2, 2)).on((2, 3, 4, 2)),
    Case("ConvLSTM1D", 2, 2, 2, "same", return_sequences=True, **FIRST, **DROPOUT).on(
        (2, 2, 2, 5), is_random=True
    ),
    Case("ConvLSTM2D", 2, 2, dilation_rate=2, **DROPOUT).on((2, 3, 5, 4, 2), is_random=True),
    Case("ConvLSTM3D", 1, 2, **DROPOUT).on((1, 2, 3, 2, 2, 1), is_random=True),
]

# These take states beside their input, so `test_sequences.py` runs them.
CELLS = [
    Case("SimpleRNNCell", 3, use_bias=False),
    Case("LSTMCell", 3, unit_forget_bias=False),
    Case("GRUCell", 3, reset_after=False),
    Case("StackedRNNCells", lambda keras: [keras.layers.GRUCell(2), keras.layers.LSTMCell(3)]),
]
