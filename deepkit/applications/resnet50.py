"""ResNet50's older address. The network is in `resnet`."""

from deepkit.applications.resnet import ResNet50, decode_predictions, preprocess_input

__all__ = ["ResNet50", "decode_predictions", "preprocess_input"]
