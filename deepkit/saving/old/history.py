"""Every spelling, default and meaning that has changed in Keras, by the writers that had the old.

A row's classes are names or patterns. Rows apply from the top down, to Keras' own classes only
unless they say `users_too`. `docs/old-files.md` gives the formulas.
"""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable
from typing import NamedTuple

from deepkit.configs.registry import Config, describe_function
from deepkit.saving.old import keras1, rewrites, stand_ins  # noqa: F401  (rows name the stand-ins)
from deepkit.saving.old.rewrites import (
    Rewrite,
    assume,
    become,
    drop,
    only_if_unset,
    refuse,
    rename,
    rename_activation,
    users_object,
    where,
)
from deepkit.saving.old.writers import Writer, Writers


class Change(NamedTuple):
    writers: Writers
    classes: str
    rewrite: Rewrite
    users_too: bool = False
    if_masked: bool = False  # a model without masks computes the same with today's class


ANY = Writers()
KERAS_1 = Writers(before="2")
BEFORE_3 = Writers(before="3")
MULTI_BACKEND = Writers(before="2.4", tf_keras=False)
THEANO = Writers(before="3", backend="theano")

_GATED = "LSTM LSTMCell GRU GRUCell"
_MERGES = "Add Subtract Multiply Average Maximum Minimum Concatenate"
_ALWAYS_LAST = """Flatten Conv1D *Pooling1D ZeroPadding1D Resizing CenterCrop RandomCrop RandomFlip
    RandomRotation RandomTranslation RandomZoom"""
_LACKING = """LocallyConnected[12]D RandomHeight RandomWidth HashedCrossing DenseFeatures Highway
    MaxoutDense Merge PeepholeLSTMCell ConvLSTM2DCell AddLoss AddMetric InstanceMethod
    InstanceProperty ClassMethod"""
_OLD_GATES = assume(recurrent_activation="hard_sigmoid")

# fmt: off
LAYERS = [
    # Spellings
    Change(MULTI_BACKEND, "Sequential", rewrites.dtype_of_input),
    Change(KERAS_1, "*", keras1.respell),
    Change(MULTI_BACKEND, "*", rewrites.float_weights),  # `dtype` was that of the input
    Change(ANY, "*", rewrites.respell_initializers),
    Change(ANY, "InputLayer", rename(batch_input_shape="batch_shape")),
    Change(ANY, "LeakyReLU", rename(alpha="negative_slope")),
    Change(ANY, "Lambda", rewrites.describe_lambda),
    Change(BEFORE_3, "ThresholdedReLU", rename(theta="threshold")),
    Change(BEFORE_3, "ThresholdedReLU", become("ReLU")),
    Change(BEFORE_3, "BatchNormalizationV[12]", become("BatchNormalization")),
    Change(BEFORE_3, "SyncBatchNormalization", become("BatchNormalization", synchronized=True)),
    Change(ANY, "BatchNormalization", rewrites.single_axis),
    Change(BEFORE_3, "CuDNNLSTM", become("LSTM", recurrent_activation="sigmoid")),
    Change(BEFORE_3, "CuDNNGRU", become("GRU", recurrent_activation="sigmoid", reset_after=True)),
    Change(BEFORE_3, "Attention AdditiveAttention", rewrites.causal_in_calls),
    Change(BEFORE_3, "*", rename_activation("softmax_v2", "softmax"), users_too=True),
    Change(BEFORE_3, "*", rename_activation("log_softmax_v2", "log_softmax"), users_too=True),
    Change(Writers("3", "3.1"), "Reshape", rename(new_shape="newshape")),  # the op
    Change(Writers("3", "3.1"), "MultiHot", rename(num_tokens="num_classes")),
    Change(Writers("3", "3.12"), "Threshold", rename(threshold_value="threshold")),
    Change(Writers("3", "3.12"), "Threshold", rename(value="default_value")),

    # Arguments that were saved although they did nothing
    Change(ANY, "DepthwiseConv* SeparableConv*", drop("kernel_initializer kernel_regularizer")),
    Change(ANY, "DepthwiseConv* SeparableConv*", drop("kernel_constraint groups")),
    Change(ANY, "Conv[123]DTranspose", drop("groups")),
    Change(ANY, "SpatialDropout?D", drop("noise_shape")),
    Change(ANY, "MultiHeadAttention", drop("query_shape key_shape value_shape")),
    Change(ANY, "MultiHeadAttention", drop("softmax_robust_masking")),
    Change(ANY, f"{_GATED} SimpleRNN ConvLSTM*", drop("implementation")),  # to the same numbers

    # Defaults
    Change(Writers(before="2.3"), _GATED, _OLD_GATES),
    Change(BEFORE_3, "ConvLSTM*", _OLD_GATES),
    Change(MULTI_BACKEND, "GRU GRUCell", assume(reset_after=False)),
    Change(Writers(before="2.2", tf_keras=True), "GRU GRUCell", assume(reset_after=False)),
    Change(BEFORE_3, _ALWAYS_LAST, assume(data_format="channels_last")),

    # Meanings
    Change(BEFORE_3, "*", rename_activation("hard_sigmoid", "legacy_hard_sigmoid"), users_too=True),
    Change(MULTI_BACKEND, "*", rewrites.sum_activity_penalty, users_too=True),
    Change(Writers("3", "3.14"), "*", rewrites.sum_activity_penalty, users_too=True),
    Change(Writers(before="3.4"), _MERGES, rewrites.merge_all_steps, if_masked=True),
    Change(Writers("3", "3.4"), "LegacyMerge", assume(keeps_mask=False)),
    Change(MULTI_BACKEND, "Bidirectional", become("LegacyBidirectional"), if_masked=True),
    Change(
        Writers(before="2.10"), "MultiHeadAttention", become("LegacyMultiHeadAttention"),
        if_masked=True,
    ),
    Change(
        THEANO, "UpSampling2D",
        where("interpolation", "bilinear", refuse("Theano's bilinear interpolation")),
    ),
    Change(
        MULTI_BACKEND, "UpSampling2D",
        where("interpolation", "bilinear", become("LegacyUpSampling2D")),
    ),

    # What deepkit doesn't have
    Change(THEANO, "*Conv* *Pooling*", rewrites.refuse_theano_padding),
    Change(Writers(before="2.2.3"), "RNN", rewrites.states_in_order),
    Change(ANY, "RNN SimpleRNN LSTM GRU ConvLSTM*", only_if_unset("time_major num_constants")),
    Change(BEFORE_3, "BatchNormalization", only_if_unset("virtual_batch_size adjustment")),
    Change(BEFORE_3, _LACKING, rewrites.refuse_class),
]

# Of the optimizers that Keras 2.11 replaced, and kept for a while in `optimizers.legacy`.
OLD_OPTIMIZERS = [
    Change(ANY, "*", rename(lr="learning_rate"), users_too=True),
    Change(MULTI_BACKEND, "*", rename(clipnorm="global_clipnorm")),
    Change(ANY, "RMSprop Adagrad", rewrites.epsilon_under_root),
    Change(MULTI_BACKEND, "Adagrad", assume(initial_accumulator_value=0.0)),
    Change(Writers(tf_keras=True), "Nadam", rename(decay="schedule_decay")),
    Change(ANY, "Nadam", become("LegacyNadam")),
]

# For `compile`: the writers, the arguments, the old name and today's.
_NEGATIVE_COSINE = describe_function("cosine_similarity", "keras.losses")
_COSINE = {"class_name": "CosineSimilarity", "config": {"name": "cosine_proximity"}}
NAMES = [
    (BEFORE_3, "loss", "cosine cosine_proximity", "cosine_similarity"),
    (BEFORE_3, "loss", "huber_loss", "huber"),
    (Writers(before="2.3", tf_keras=False), "metrics", "cosine cosine_proximity", _NEGATIVE_COSINE),
    (BEFORE_3, "metrics", "cosine cosine_proximity", _COSINE),
]
# fmt: on

# What lies in the arrays. `arrays.py` and `optimizer_state.py` undo it.
FLIPPED_KERNELS = THEANO  # it convolved, where the others correlate
GATES_APART = KERAS_1  # a recurrent layer had three arrays for each gate
OUTPUT_CHANNELS_FIRST = KERAS_1  # in the kernels of "channels_first" layers, and of early Conv1D
SLOTS_BY_NAME = Writers(before="2.0.6", tf_keras=False)  # an optimizer sorted the weights
# Keras 1 doesn't state its back end, but TensorFlow's names end in ":0" and Theano's don't.
THEANO_NAME = re.compile(r"(_W|^param_\d+)$")
HARD_GATES = Writers(before="2.3")  # LSTM and GRU, by default


def apply(changes: Iterable[Change], entry: Config, writer: Writer, masked: bool = False) -> None:
    """Make the description of a layer or an optimizer mean today what it meant to its writer."""
    is_own = users_object(entry["class_name"]) or users_object(entry.get("registered_name"))
    for change in changes:
        if (
            change.writers.include(writer)
            and (change.users_too or not is_own)
            and (masked or not change.if_masked)
            and any(fnmatch.fnmatchcase(entry["class_name"], x) for x in change.classes.split())
        ):
            change.rewrite(entry)
