"""The workloads: their data, and their models in Keras' interface, which deepkit shares."""

import warnings
from typing import Any, NamedTuple

import numpy as np

warnings.filterwarnings("ignore", "The model does no better than chance")  # the labels are random


class Workload(NamedTuple):
    input_shape: tuple[int, ...]
    batch_size: int
    steps: int  # in an epoch
    reconstructs: bool = False  # whether the target is the input rather than a class
    application: str | None = None  # the whole model's name in `applications`


WORKLOADS = {
    "tiny": Workload((784,), 32, 1000),
    "mlp": Workload((784,), 128, 200),
    "convnet": Workload((28, 28, 1), 128, 50),
    "autoencoder": Workload((28, 28, 1), 64, 50, reconstructs=True),
    "resnet": Workload((32, 32, 3), 64, 25),
    "lstm": Workload((28, 28), 64, 100),
    "attention": Workload((49, 16), 64, 40),
}
MAIN = list(WORKLOADS)
WORKLOADS |= {
    # Shapes that no kernel was written for.
    "lenet": Workload((29, 29, 1), 50, 100),
    "uneven": Workload((27, 35, 3), 37, 50),
    "depthwise": Workload((32, 32, 3), 48, 25),
    # Layers that outgrow the cache.
    "wide_mlp": Workload((784,), 256, 10),
    "wide_conv": Workload((14, 14, 256), 32, 5),
    # What courses fine-tune.
    "resnet50": Workload((96, 96, 3), 16, 4, application="ResNet50"),
    "mobilenet_v2": Workload((96, 96, 3), 16, 10, application="MobileNetV2"),
}
FOR_GPUS = {"resnet50_224": Workload((224, 224, 3), 64, 8, application="ResNet50")}
FOR_STARTING = {"densenet121": Workload((96, 96, 3), 16, 1, application="DenseNet121")}
ALL = WORKLOADS | FOR_GPUS | FOR_STARTING


def data_for(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    generator, samples = np.random.default_rng(0), workload.batch_size * workload.steps
    x = generator.random((samples, *workload.input_shape), dtype="float32")
    return x, x if workload.reconstructs else generator.integers(0, 10, samples)


def _chain(x: Any, *layers: Any) -> Any:
    for layer in layers:
        x = layer(x)
    return x


def tiny(layers: Any, x: Any) -> Any:
    return layers.Dense(128, activation="relu")(x)


def mlp(layers: Any, x: Any) -> Any:
    first, second = (layers.Dense(units, activation="relu") for units in (512, 256))
    return _chain(x, first, layers.Dropout(0.2), second)


def convnet(layers: Any, x: Any) -> Any:
    for filters in (32, 64):
        x = _chain(x, layers.Conv2D(filters, 3, activation="relu"), layers.MaxPooling2D())
    return _chain(x, layers.Flatten(), layers.Dropout(0.5))


def autoencoder(layers: Any, x: Any) -> Any:
    usual = {"padding": "same", "activation": "relu"}
    return _chain(
        x,
        layers.Conv2D(32, 3, strides=2, **usual),
        layers.Conv2D(64, 3, strides=2, **usual),
        layers.Conv2D(64, 3, dilation_rate=2, **usual),
        layers.Conv2DTranspose(32, 3, strides=2, **usual),
        layers.UpSampling2D(),
        layers.Conv2D(1, 3, padding="same", activation="sigmoid"),
    )


def resnet(layers: Any, x: Any) -> Any:
    def conv(x: Any, filters: int, size: int, stride: int) -> Any:
        layer = layers.Conv2D(filters, size, stride, padding="same", use_bias=False)
        return layers.BatchNormalization()(layer(x))

    x = layers.ReLU()(conv(x, 16, 3, 1))
    for filters, stride in ((16, 1), (32, 2), (64, 2)):
        main = conv(layers.ReLU()(conv(x, filters, 3, stride)), filters, 3, 1)
        x = layers.ReLU()(layers.Add()([main, x if stride == 1 else conv(x, filters, 1, stride)]))
    return layers.GlobalAveragePooling2D()(x)


def lstm(layers: Any, x: Any) -> Any:
    return layers.LSTM(128)(x)


def attention(layers: Any, x: Any) -> Any:
    x = layers.Dense(64)(x)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
        fed = _chain(x, layers.Dense(128, activation="relu"), layers.Dense(64))
        x = layers.LayerNormalization()(x + fed)
    return layers.GlobalAveragePooling1D()(x)


def lenet(layers: Any, x: Any) -> Any:
    for filters in (6, 20):
        x = _chain(x, layers.Conv2D(filters, 5, activation="tanh"), layers.AveragePooling2D(2))
    return _chain(x, layers.Flatten(), layers.Dense(70, activation="tanh"))


def uneven(layers: Any, x: Any) -> Any:
    for filters, activation in ((20, "elu"), (70, "gelu")):
        x = layers.Conv2D(filters, (3, 5), padding="same", activation=activation)(x)
        x = layers.MaxPooling2D(3, strides=2)(x)
    return layers.Flatten()(x)


def depthwise(layers: Any, x: Any) -> Any:
    x = layers.Conv2D(24, 3, padding="same", activation="relu")(x)
    for filters, stride in ((48, 1), (96, 2)):
        x = layers.DepthwiseConv2D(3, stride, padding="same", activation="relu")(x)
        x = layers.Conv2D(filters, 1, activation="relu")(x)
    return layers.GlobalAveragePooling2D()(x)


def wide_mlp(layers: Any, x: Any) -> Any:
    return _chain(x, *(layers.Dense(2048, activation="relu") for _ in range(2)))


def wide_conv(layers: Any, x: Any) -> Any:
    convs = (layers.Conv2D(256, 3, padding="same", activation="relu") for _ in range(2))
    return _chain(x, *convs, layers.GlobalAveragePooling2D())


def keras_model(keras: Any, name: str) -> Any:
    """Return the compiled model, built with `keras` or with `deepkit`."""
    workload = ALL[name]
    if workload.application:
        make = getattr(keras.applications, workload.application)
        model = make(weights=None, input_shape=workload.input_shape, classes=10)
    else:
        inputs = keras.Input(workload.input_shape)
        outputs = globals()[name](keras.layers, inputs)
        if not workload.reconstructs:
            outputs = keras.layers.Dense(10, activation="softmax")(outputs)
        model = keras.Model(inputs, outputs)
    losses = ["sparse_categorical_crossentropy", "binary_crossentropy"]
    model.compile("adam", losses[workload.reconstructs])
    return model
