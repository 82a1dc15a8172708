"""Well-known image networks, with the weights that Keras publishes. See `docs/applications.md`.

Each function returns an ordinary Model, and takes these arguments.

| Argument | Meaning |
|---|---|
| `include_top` | Whether it ends in the classifier, or in feature maps |
| `weights` | "imagenet", the path of a file, or None for random ones |
| `input_tensor` | A placeholder to build on, instead of a new `Input` |
| `input_shape` | One image's shape. Without the top, height and width may be None |
| `pooling` | Without the top: "avg" or "max" makes one number of each feature map |
| `classes` | With the top: how many outputs. ImageNet's weights have 1000 |
| `classifier_activation` | With the top: "softmax", or None for logits |
| `name` | The model's name |

Give a network its images through the `preprocess_input` of its own family's module.
"""

from deepkit.applications import (
    convnext,
    densenet,
    efficientnet,
    efficientnet_v2,
    imagenet_utils,
    inception_resnet_v2,
    inception_v3,
    mobilenet,
    mobilenet_v2,
    mobilenet_v3,
    nasnet,
    resnet,
    resnet50,
    resnet_v2,
    vgg16,
    vgg19,
    xception,
)
from deepkit.applications.convnext import (
    ConvNeXtBase,
    ConvNeXtLarge,
    ConvNeXtSmall,
    ConvNeXtTiny,
    ConvNeXtXLarge,
)
from deepkit.applications.densenet import DenseNet121, DenseNet169, DenseNet201
from deepkit.applications.efficientnet import (
    EfficientNetB0,
    EfficientNetB1,
    EfficientNetB2,
    EfficientNetB3,
    EfficientNetB4,
    EfficientNetB5,
    EfficientNetB6,
    EfficientNetB7,
)
from deepkit.applications.efficientnet_v2 import (
    EfficientNetV2B0,
    EfficientNetV2B1,
    EfficientNetV2B2,
    EfficientNetV2B3,
    EfficientNetV2L,
    EfficientNetV2M,
    EfficientNetV2S,
)
from deepkit.applications.inception_resnet_v2 import InceptionResNetV2
from deepkit.applications.inception_v3 import InceptionV3
from deepkit.applications.mobilenet import MobileNet
from deepkit.applications.mobilenet_v2 import MobileNetV2
from deepkit.applications.mobilenet_v3 import MobileNetV3Large, MobileNetV3Small
from deepkit.applications.nasnet import NASNetLarge, NASNetMobile
from deepkit.applications.resnet import ResNet50, ResNet101, ResNet152
from deepkit.applications.resnet_v2 import ResNet50V2, ResNet101V2, ResNet152V2
from deepkit.applications.vgg16 import VGG16
from deepkit.applications.vgg19 import VGG19
from deepkit.applications.xception import Xception
from deepkit.names.missing import explain_missing_names

__all__ = [
    "VGG16",
    "VGG19",
    "ConvNeXtBase",
    "ConvNeXtLarge",
    "ConvNeXtSmall",
    "ConvNeXtTiny",
    "ConvNeXtXLarge",
    "DenseNet121",
    "DenseNet169",
    "DenseNet201",
    "EfficientNetB0",
    "EfficientNetB1",
    "EfficientNetB2",
    "EfficientNetB3",
    "EfficientNetB4",
    "EfficientNetB5",
    "EfficientNetB6",
    "EfficientNetB7",
    "EfficientNetV2B0",
    "EfficientNetV2B1",
    "EfficientNetV2B2",
    "EfficientNetV2B3",
    "EfficientNetV2L",
    "EfficientNetV2M",
    "EfficientNetV2S",
    "InceptionResNetV2",
    "InceptionV3",
    "MobileNet",
    "MobileNetV2",
    "MobileNetV3Large",
    "MobileNetV3Small",
    "NASNetLarge",
    "NASNetMobile",
    "ResNet50",
    "ResNet50V2",
    "ResNet101",
    "ResNet101V2",
    "ResNet152",
    "ResNet152V2",
    "Xception",
    "convnext",
    "densenet",
    "efficientnet",
    "efficientnet_v2",
    "imagenet_utils",
    "inception_resnet_v2",
    "inception_v3",
    "mobilenet",
    "mobilenet_v2",
    "mobilenet_v3",
    "nasnet",
    "resnet",
    "resnet50",
    "resnet_v2",
    "vgg16",
    "vgg19",
    "xception",
]

explain_missing_names(__name__)
