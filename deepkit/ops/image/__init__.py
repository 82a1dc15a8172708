"""Ops on images, under the names of `keras.ops.image`.

Each takes one `(height, width, channels)` image or a batch of them. With
`data_format="channels_first"` the channels come before the height.
"""

from deepkit.names.missing import explain_missing_names
from deepkit.ops.image.colors import hsv_to_rgb, rgb_to_grayscale, rgb_to_hsv
from deepkit.ops.image.filters import (
    extract_patches,
    extract_patches_3d,
    gaussian_blur,
    reconstruct_patches,
    sobel_edges,
    ssim,
)
from deepkit.ops.image.scaling import scale_and_translate
from deepkit.ops.image.sizes import crop_images, pad_images, resize
from deepkit.ops.image.warping import (
    affine_transform,
    elastic_transform,
    map_coordinates,
    perspective_transform,
)

__all__ = [
    "affine_transform",
    "crop_images",
    "elastic_transform",
    "extract_patches",
    "extract_patches_3d",
    "gaussian_blur",
    "hsv_to_rgb",
    "map_coordinates",
    "pad_images",
    "perspective_transform",
    "reconstruct_patches",
    "resize",
    "rgb_to_grayscale",
    "rgb_to_hsv",
    "scale_and_translate",
    "sobel_edges",
    "ssim",
]

explain_missing_names(__name__)
