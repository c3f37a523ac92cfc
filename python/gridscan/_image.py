"""Conversion of an image's foreground pixels to points."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._types import ImageLike
from gridscan._validation.arrays import is_number
from gridscan._validation.containers import export_array, export_scalar

type _Pixels = NDArray[np.uint8]


def image_points(
    image: ImageLike, threshold: float = 235, invert: bool = False
) -> NDArray[np.int64]:
    """Return the coordinates of the foreground pixels, row by row from the top left.

    A pixel is background when its red, green and blue are all above `threshold`, or when it is
    fully transparent.

    Parameters
    ----------
    image : Pillow image, or array of shape (height, width) or (height, width, channels)
        The channels are grey, grey and alpha, RGB, or RGBA. Floats run from 0 to 1, uint16 to
        65535, and other integers to 255; True is white. A Pillow image is first transposed by
        its EXIF orientation. A TIFF or PGM file has the depth that it declares.
    threshold : float, default 235
        From 0 to 255, at any bit depth.
    invert : bool, default False
        Apply the rule to the negative, for a light foreground on a dark background.

    Returns
    -------
    int64 array of shape (n, 2)
        Each pixel's x (its column) and y (its row).

    Examples
    --------
    >>> import gridscan
    >>> gridscan.image_points([[255, 255, 0], [90, 255, 255]])
    array([[2, 0],
           [0, 1]])
    """
    threshold = export_scalar(threshold)
    if not is_number(threshold):
        raise ArgumentTypeError(
            t"{Argument('threshold')} must be a number from 0 to 255, not {threshold!r}"
        )
    if not 0 <= float(threshold) <= 255:
        raise ArgumentValueError(
            t"{Argument('threshold')} must be from 0 to 255, not {threshold!r}"
        )

    pillow = sys.modules.get("PIL.Image")
    if pillow is not None and isinstance(image, pillow.Image):
        channels = _split_channels(_convert_pillow_image(image))
    else:
        channels = _split_channels(image)
    alpha = channels.pop() if len(channels) % 2 == 0 else None

    integer_threshold = int(float(threshold))
    is_foreground = np.zeros(channels[0].shape, bool)
    for channel in map(_scale_to_uint8, channels):
        is_foreground |= (
            channel >= 255 - integer_threshold if invert else channel <= integer_threshold
        )
    if alpha is not None:
        is_foreground &= alpha > 0
    y, x = np.divmod(np.flatnonzero(is_foreground), max(channels[0].shape[1], 1))
    return np.column_stack([x, y]).astype(np.int64, copy=False)


def _convert_pillow_image(image: Any) -> NDArray[Any]:
    from PIL import ExifTags, ImageOps

    image.load()  # A TIFF applies its EXIF orientation as it loads, and then drops the tag.
    oriented = image
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        oriented = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow's own conversion clips these modes at 255 instead of scaling them.
        samples = np.asarray(oriented)
        gray = _scale_wide_samples(samples, image)
        if "transparency" not in image.info:
            return gray
        return np.dstack([gray, samples != image.info["transparency"]])
    if image.has_transparency_data:
        return np.asarray(oriented.convert("RGBA"))
    mode = "L" if _is_grayscale(image) else "RGB"
    return np.asarray(oriented if oriented.mode == mode else oriented.convert(mode))


def _scale_wide_samples(samples: NDArray[Any], image: Any) -> _Pixels:
    """Scale the samples of mode I, I;16 or F to 8 bits, by the depth that the file declares.

    Without a declared depth, the dtype decides, as it does for an array.
    """
    from PIL import ExifTags

    tiff_tags = getattr(image, "tag_v2", {})
    if tiff_tags.get(ExifTags.Base.BitsPerSample) == (12,):
        samples = samples << 4
    elif image.format == "PPM" and image.mode == "I":
        samples = samples.astype(np.uint16)  # Pillow scales any maxval above 255 to 65535.
    gray = _scale_to_uint8(samples)
    # Pillow applies WhiteIsZero only up to 8 bits.
    is_white_zero = tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    return 255 - gray if is_white_zero else gray


def _is_grayscale(image: Any) -> bool:
    if image.mode == "P":
        palette = image.getpalette() or []
        return bool(palette[0::3] == palette[1::3] == palette[2::3])
    return image.mode in ("1", "L")


def _split_channels(image: Any) -> list[NDArray[Any]]:
    array = export_array(image)
    if array.dtype.kind not in "biuf":
        raise ArgumentTypeError(
            t"{Argument('image')} must be a Pillow image or an array of numbers, "
            t"not {type(image).__name__}: open a file with PIL.Image.open"
        )
    if array.ndim == 2:
        return [array]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4:
        raise ArgumentValueError(
            t"{Argument('image')} has shape {array.shape}, but must be (height, width) "
            t"or (height, width, channels) with 1 to 4 channels"
        )
    return list(np.moveaxis(array, 2, 0))


def _scale_to_uint8(channel: NDArray[Any]) -> _Pixels:
    kind, size = channel.dtype.kind, channel.itemsize
    if kind == "b":
        channel = np.where(channel, np.uint8(255), np.uint8(0))
    elif kind == "f":
        _validate_range(channel, 1)
        channel = np.rint(channel * 255)
    elif (kind, size) == ("u", 2):
        channel = channel >> 8
    elif (kind, size) != ("u", 1):
        _validate_range(channel, 255)
    return channel.astype(np.uint8, copy=False)


def _validate_range(values: NDArray[Any], max_value: int) -> None:
    if values.size and not 0 <= values.min() <= values.max() <= max_value:
        raise ArgumentValueError(
            t"{Argument('image')} has {values.dtype} values from {values.min()} to "
            t"{values.max()}, so its scale is unknown: rescale them to run from 0 to {max_value}"
        )
