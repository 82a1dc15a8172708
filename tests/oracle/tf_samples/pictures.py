"""`tf.image`, and the decoders that `tf.io` has too."""

import io

import numpy as np
from PIL import Image

from tests.oracle.tf_samples.calls import calls

_PIXELS = np.random.default_rng(0).integers(0, 256, (21, 26, 4), "uint8")
_METHODS = ("area", "bilinear", "lanczos3", "nearest")


def photo(channels=3):
    return _PIXELS[..., :channels]


def file_of(format, mode="RGB", **options):
    image = Image.fromarray(_PIXELS).convert(mode) if mode != "I;16" else None
    image = image or Image.fromarray(_PIXELS[..., 0].astype("uint16") * 200)
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned, which TensorFlow doesn't do
    image.save(file := io.BytesIO(), format, exif=exif, **options)
    return file.getvalue()


def animation():
    frames = [Image.fromarray(each).convert("P") for each in (photo(), photo()[::-1])]
    frames[0].save(file := io.BytesIO(), "gif", save_all=True, append_images=frames[1:])
    return file.getvalue()


def seen_by_pillow(content):
    return np.asarray(Image.open(io.BytesIO(content.numpy())))


def spread(tf, name, *arguments):
    """Return the mean and deviation of a corner's red over many draws, in rough steps."""
    image, change = tf.constant([[[0.8, 0.2, 0.5], [0.0, 0.9, 0.1]]]), getattr(tf.image, name)
    tf.random.set_seed(0)
    seeds = [(n, 1) if "stateless" in name else None for n in range(400)]
    reds = [float(change(image, *arguments, seed=seed)[0, 0, 1]) for seed in seeds]
    if seeds[0]:
        assert float(change(image, *arguments, seed=seeds[7])[0, 0, 1]) == reds[7]
    return np.round(np.array([min(reds), max(reds)]), 1)


HELPERS = {each.__name__: each for each in (photo, file_of, animation, seen_by_pillow, spread)}
SAMPLES = calls(
    "tf.image",
    f"""
    adjust_brightness images, 0.2 | photo(), -0.3
    adjust_contrast images, 2.0 | photo(), 1.7
    adjust_gamma photo() / 255, 0.5, 2 | photo(), 2
    adjust_hue tf.abs(images), -0.3 | tf.cast(photo(), tf.float32), 0.1
    adjust_saturation tf.abs(images), 0.4 | tf.cast(photo(), tf.float32), 3
    central_crop photo(), 0.5 | images, central_fraction=0.3 | images, 1.0
    convert_image_dtype photo(), tf.float32 | x, tf.uint8 | y, tf.uint8, True | photo(), tf.uint16
    convert_image_dtype photo().astype('uint16') * 250, tf.uint8 | x, tf.float64
    crop_and_resize images, [[0.1, 0.2, 0.9, 1.3], [1.0, 0.0, 0.0, 1.0]], [1, 0], (3, 4)
    crop_and_resize images, [[0.1, 0.2, 0.8, 0.9]], [1], (1, 4), 'nearest'
    crop_to_bounding_box images, 1, 2, 3, 4 | photo(), 0, 0, tf.constant(2), 26
    extract_patches images, [1, 2, 3, 1], [1, 2, 2, 1], [1, 1, 1, 1], 'SAME'
    grayscale_to_rgb tf.constant(photo(1))
    hsv_to_rgb x[None, :, :3]
    image_gradients images
    non_max_suppression np.float32(photo(4)[0]), np.float32(photo()[1, :, 0]), 9, 0.1
    non_max_suppression x, [0.5, 0.1, 0.9], 5, score_threshold=0.2
    pad_to_bounding_box images, 1, 2, 7, 8 | photo(), 0, 0, 21, 30
    per_image_standardization images | photo() | tf.ones([2, 2, 1])
    psnr images, images * 0.9, 2.0 | photo(), photo()[::-1], 255
    resize {" | ".join(f"photo(), [8, 33], '{method}'" for method in _METHODS)}
    resize photo(), (10, 10), preserve_aspect_ratio=True | photo(), [7, 9], antialias=True
    resize images, tf.constant([3, 9]) | images, [3, 4], tf.image.ResizeMethod.AREA
    resize_with_crop_or_pad images, 2, 9 | photo(), 24, 13
    resize_with_pad images, 9, 4 | photo(), 10, 31, 'nearest' | photo(), 224, 224
    rgb_to_grayscale images | photo()
    rgb_to_hsv tf.abs(images)
    rgb_to_yuv images
    rot90 images | photo(), k=3
    sobel_edges images
    ssim tf.constant(photo()), tf.constant(photo() // 2), 255
    total_variation images | images[0]
    transpose images | photo()
    yuv_to_rgb images
    """,
)
for _module in ("tf.image", "tf.io"):
    SAMPLES |= calls(
        _module,
        """
        decode_bmp file_of('bmp')
        decode_gif animation()
        decode_image file_of('jpeg') | file_of('png'), dtype=tf.float32 | file_of('png', 'L'), 3
        decode_image animation() | animation(), 3, expand_animations=False
        decode_jpeg file_of('jpeg'), 3 | file_of('jpeg'), channels=1 | file_of('png'), 3
        decode_jpeg file_of('jpeg'), dct_method='INTEGER_ACCURATE' | file_of('jpeg', 'L'), 3
        decode_jpeg file_of('jpeg'), fancy_upscaling=False | file_of('jpeg', 'L')
        decode_png file_of('png', 'RGBA') | file_of('png', 'RGBA'), 3 | file_of('png'), 1
        decode_png file_of('png', 'P') | file_of('png'), 4 | file_of('png', 'LA')
        decode_png file_of('png', 'I;16') | file_of('png', 'I;16'), dtype=tf.uint16
        is_jpeg file_of('jpeg') | file_of('png')
        """,
    )
    SAMPLES[f"{_module}.encode_png"] = [f"seen_by_pillow({_module}.encode_png(photo(4)))"]
    SAMPLES[f"{_module}.encode_jpeg"] = [
        f"abs(seen_by_pillow({_module}.encode_jpeg(photo(), {options})) - 1.0 * photo()).mean()//4"
        for options in ("", "quality=30", "chroma_downsampling=False")
    ]
    SAMPLES[f"{_module}.decode_image"] += [
        f"refuses(lambda: {_module}.decode_image(file_of('{kind}')[:700]))"
        for kind in ("jpeg", "png")
    ]
for _prefix in ("random_", "stateless_random_"):
    for _name, _arguments in {
        "brightness": "0.3",
        "contrast": "0.4, 1.6",
        "crop": "[1, 1, 3]",
        "flip_left_right": "",
        "flip_up_down": "",
        "hue": "0.25",
        "saturation": "0.0, 0.8",
    }.items():
        SAMPLES[f"tf.image.{_prefix}{_name}"] = [f"spread(tf, '{_prefix}{_name}', {_arguments})"]
