import numpy as np

from tests.oracle.table import Case

_rng = np.random.default_rng(1)
LABELS, BITS = np.array([0, 2, 1, 2, 2]), _rng.integers(0, 2, (5, 3)).astype("float32")
ONE_HOT = np.eye(3, dtype="float32")[LABELS]
CHANCES = _rng.dirichlet(np.ones(3), 5).astype("float32")
SCORES = (5, 3)
SIZES = _rng.uniform(0.1, 3, (5, 3)).astype("float32")
MANY_BITS, MANY_CHANCES = _rng.integers(0, 2, (40, 3)), _rng.uniform(size=(40, 3)).astype("float32")
MANY_CHANCES = (MANY_CHANCES + MANY_BITS / 3).astype("float32") * 0.75  # better than guessing
MANY = MANY_BITS, MANY_CHANCES
DIRECTIONS = _rng.normal(size=(5, 3)).astype("float32")
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)

# Each is on targets and predictions.
_BOTH = [
    Case("MeanSquaredError").on(SCORES, SCORES),
    Case("MeanAbsoluteError").on((5,), (5, 1)),
    Case("BinaryCrossentropy").on(BITS, CHANCES),
    Case("BinaryCrossentropy", from_logits=True, label_smoothing=0.2).on(BITS, SCORES),
    Case("CategoricalCrossentropy").on(ONE_HOT, CHANCES),
    Case("CategoricalCrossentropy", from_logits=True, label_smoothing=0.2).on(ONE_HOT, SCORES),
    Case("SparseCategoricalCrossentropy").on(LABELS[:, None], CHANCES),
    Case("SparseCategoricalCrossentropy", from_logits=True).on(LABELS, SCORES),
    Case("MeanAbsolutePercentageError").on(SCORES, SCORES),
    Case("MeanSquaredLogarithmicError").on(SCORES, SCORES),
    Case("Poisson").on(BITS, SIZES),
    Case("KLDivergence").on(ONE_HOT, CHANCES),
    Case("CosineSimilarity").on(SCORES, SCORES),
    Case("CosineSimilarity", axis=0).on((5, 5), (5, 5)),
    Case("Hinge").on(BITS, SCORES),
    Case("Hinge").on(BITS - ONE_HOT, SCORES),
    Case("SquaredHinge").on(2 * BITS - 1, SCORES),
    Case("CategoricalHinge").on(ONE_HOT, SCORES),
]

LOSSES = [
    *_BOTH,
    *(
        Case("MeanSquaredError", how).on(SCORES, SCORES)
        for how in ("sum", None, "mean_with_sample_weight")
    ),
    Case("SparseCategoricalCrossentropy", ignore_class=1, label_smoothing=0.1).on(LABELS, CHANCES),
    Case("Huber").on(SCORES, SCORES),
    Case("Huber", 0.3).on((5,), (5, 1)),
    Case("LogCosh").on(SCORES, SCORES),
    Case("BinaryFocalCrossentropy").on(BITS, CHANCES),
    Case("BinaryFocalCrossentropy", True, 0.4, 0.5, True, 0.1).on(BITS, SCORES),
    Case("CategoricalFocalCrossentropy").on(ONE_HOT, CHANCES),
    Case("CategoricalFocalCrossentropy", [0.2, 0.5, 0.9], 1.5, True, 0.1).on(ONE_HOT, SCORES),
    Case("SparseCategoricalFocalCrossentropy").on(LABELS, CHANCES),
    Case("SparseCategoricalFocalCrossentropy", [0.2, 0.5, 0.9], 1.5, True, 1).on(LABELS, SCORES),
    Case("CategoricalGeneralizedCrossEntropy", 0.7).on(LABELS, CHANCES),
    Case("Dice", axis=1).on(BITS, CHANCES),
    Case("Tversky", 0.3, 0.8, axis=(1,)).on(BITS, CHANCES),
    Case("CTC").on(np.array([[1, 1, 2], [2, 0, 0]]), (2, 5, 3)),
    Case("Circle", 4.0).on(np.array([0, 2, 0, 2, 2]), DIRECTIONS),
]

METRICS = [
    *_BOTH,
    Case("Mean").on(SCORES),
    Case("Sum").on(SCORES),
    Case("MeanMetricWrapper", lambda keras: keras.losses.mean_squared_error).on(SCORES, SCORES),
    Case("Accuracy").on(BITS, ONE_HOT),
    Case("BinaryAccuracy", threshold=0.3).on(BITS, CHANCES),
    Case("CategoricalAccuracy").on(ONE_HOT, SCORES),
    Case("SparseCategoricalAccuracy").on(LABELS, SCORES),
    Case("TopKCategoricalAccuracy", 2).on(ONE_HOT, SCORES),
    Case("SparseTopKCategoricalAccuracy", 2).on(LABELS, SCORES),
    Case("SparseTopKCategoricalAccuracy", 1).on(LABELS, BITS),  # with ties
    Case("SparseTopKCategoricalAccuracy", 2, from_sorted_ids=True).on(LABELS, CHANCES.argsort()),
    Case("LogCoshError").on(SCORES, SCORES),
    Case("RootMeanSquaredError").on(SCORES, SCORES),
    Case("RootMeanSquaredError").on((5,), (5, 1)),
    Case("R2Score").on((5,), (5, 1)),
    Case("R2Score", None, 2).on(SCORES, SCORES),
    Case("R2Score", "variance_weighted_average").on(SCORES, SCORES),
    Case("PearsonCorrelation").on(SCORES, SCORES),
    Case("ConcordanceCorrelation").on(SCORES, SCORES),
    Case("TruePositives").on(*MANY),
    Case("FalsePositives", 0.3).on(*MANY),
    Case("TrueNegatives", [0.6, 0.3]).on(*MANY),
    Case("FalseNegatives").on(MANY_BITS[:, 0], MANY_CHANCES[:, :1]),
    Case("Precision").on(*MANY),
    Case("Precision", top_k=2).on(BITS, SCORES),
    Case("Recall", [0.2, 0.6], 2, 1).on(*MANY),
    Case("Recall", top_k=1).on(ONE_HOT, BITS),  # with ties
    Case("PrecisionAtRecall", 0.8).on(*MANY),
    Case("RecallAtPrecision", 0.8, 50, 1).on(*MANY),
    Case("SensitivityAtSpecificity", 0.6, 1).on(*MANY),
    Case("SpecificityAtSensitivity", 0.8).on(*MANY),
    Case("AUC").on(*MANY),
    Case("AUC", 20, "PR", from_logits=True).on(BITS, SCORES),
    Case("AUC", 20, "PR", "majoring").on(*MANY),
    Case("AUC", 20, "PRGAIN").on(*MANY),
    Case("AUC", summation_method="minoring", thresholds=[0.7, 0.2, 0.5]).on(*MANY),
    Case("AUC", 20, label_weights=[1.0, 0.0, 3.0]).on(*MANY),
    Case("AUC", 20, "PR", multi_label=True, label_weights=[1.0, 0.5, 3.0]).on(*MANY),
    Case("AUC", 20, multi_label=True, num_labels=3).on(*MANY),
    Case("F1Score").on(ONE_HOT, CHANCES),
    Case("F1Score", "micro", 0.4).on(*MANY),
    Case("FBetaScore", "macro", 2.0).on(ONE_HOT, SCORES),
    Case("FBetaScore", "weighted", 0.5, 0.5).on(*MANY),
    # Keras cuts weights down to integers, unless told to count in floats.
    Case("IoU", 4, [0, 2, 3], dtype="float32").on(LABELS, LABELS[::-1].copy()),
    Case("MeanIoU", 3, dtype="float32", ignore_class=1, sparse_y_pred=False).on(LABELS, SCORES),
    Case("BinaryIoU", threshold=0.3, dtype="float32").on(MANY_BITS[:, 0], MANY_CHANCES[:, :1]),
    Case("OneHotIoU", 3, [0, 2], dtype="float32").on(ONE_HOT, SCORES),
    Case("OneHotMeanIoU", 3, dtype="float32").on(ONE_HOT, SCORES),
]

OPTIMIZERS = [
    Case("SGD"),
    Case("SGD", 0.1, 0.9),
    Case("SGD", 0.1, 0.9, nesterov=True, clipvalue=0.5),
    Case("RMSprop"),
    Case("RMSprop", 0.1, 0.8, 0.5, 1e-2, centered=True, clipnorm=1.0),
    Case("Adam"),
    Case("Adam", 0.1, 0.8, 0.5, 1e-2, amsgrad=True, global_clipnorm=1.0),
    Case("Adam", 0.1, weight_decay=0.3, loss_scale_factor=4.0),
    Case("Adam", 0.1, use_ema=True, ema_momentum=0.6, ema_overwrite_frequency=2),
    Case("Adam", 0.1, gradient_accumulation_steps=2, clipnorm=1.0),
    Case("AdamW"),
    Case("AdamW", 0.1, 0.3, 0.8, 0.5, 1e-2, True),
    Case("Adamax", 0.1, 0.8, 0.5, 1e-2),
    Case("Nadam", 0.1, 0.8, 0.5, 1e-2),
    Case("Nadam", 0.1, use_ema=True, gradient_accumulation_steps=2),
    Case("Lamb", 0.1, 0.8, 0.5, 1e-2, weight_decay=0.1),
    Case("Lion", 0.1, 0.6, 0.8),
    Case("Adagrad", 0.1, 0.5, 1e-2, use_ema=True),
    Case("Adadelta", 1.0, 0.8, 1e-2),
    Case("Ftrl", 0.1),
    Case("Ftrl", 0.5, -0.3, 0.2, 0.8, 0.1, 0.2, 0.3),
    Case("Adafactor", 0.1),
    Case("Adafactor", 0.6, -0.5, 1e-3, 2.0, 0.5),
    Case("Muon"),
    Case("Muon", 0.1, 0.8, 0.5, 0.3, 1e-2, 0.1, adam_lr_ratio=0.5, nesterov=False, rms_rate=None),
    Case("Muon", 0.1, exclude_layers=["variable", "dense"], use_ema=True, adam_weight_decay=None),
    Case("Muon", 0.1, momentum=0.5, ns_steps=2, muon_a=1.5, muon_b=-0.5, muon_c=0.0),
    Case("LossScaleOptimizer", lambda keras: keras.optimizers.Adam(0.1), 4.0, 2),
    Case("ScheduleFreeAdamW"),
    Case("ScheduleFreeAdamW", 0.1, 0.8, 0.5, 1e-2, 3, weight_decay=0.2),
    Case("ScheduleFreeAdamW", 0.1, gradient_accumulation_steps=2),
    Case(
        "MultiOptimizer",
        lambda keras: keras.optimizers.OptimizerMap(keras.optimizers.Adam(0.1)),
        loss_scale_factor=4.0,
    ),
    Case("SGD", lambda keras: keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5), 0.9),
]
