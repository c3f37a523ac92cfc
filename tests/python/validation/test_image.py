"""`gridscan.image_points`."""

import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

import gridscan

GRAY_PIXELS = np.array([[255, 236, 235], [0, 255, 19], [20, 255, 255]], np.uint8)
FOREGROUND = [[2, 0], [0, 1], [2, 1], [0, 2]]


def extract_points(image, **options):
    return gridscan.image_points(image, **options).tolist()


def save_and_reopen(image, image_format="PNG", **save_options):
    file = io.BytesIO()
    image.save(file, image_format, **save_options)
    return Image.open(file)


def test_background_requires_all_channels_above_threshold():
    pixels = [[(236, 236, 236), (235, 255, 255), (255, 235, 255), (255, 255, 235)]]
    assert extract_points(pixels) == [[1, 0], [2, 0], [3, 0]]
    assert extract_points(pixels, threshold=234.5) == []
    assert len(extract_points(pixels, threshold=236)) == 4


def test_invert_applies_the_rule_to_the_negative():
    assert extract_points(255 - GRAY_PIXELS, invert=True) == FOREGROUND
    assert extract_points([[(19, 19, 19), (0, 20, 0)]], invert=True) == [[1, 0]]


@pytest.mark.parametrize(
    "image",
    [
        GRAY_PIXELS,
        GRAY_PIXELS.tolist(),
        GRAY_PIXELS[:, :, None],
        GRAY_PIXELS / 255,
        (GRAY_PIXELS / 255).astype(np.float32),
        GRAY_PIXELS.astype(np.uint16) * 257,
        (GRAY_PIXELS.astype(np.uint16) * 257).astype(">u2"),
        GRAY_PIXELS > 235,
        np.dstack([GRAY_PIXELS] * 3),
    ],
)
def test_array_dtype_does_not_change_the_points(image):
    assert extract_points(image) == FOREGROUND


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK", "I"])
def test_pillow_mode_does_not_change_the_points(mode):
    assert extract_points(Image.fromarray(GRAY_PIXELS).convert(mode)) == FOREGROUND


def test_palette_indices_are_mapped_to_colors():
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette([255, 255, 255, 255, 255, 200, 240, 240, 240])
    assert extract_points(save_and_reopen(image)) == [[1, 0]]


def test_16_bit_grayscale_is_scaled_not_clipped():
    image = Image.fromarray(GRAY_PIXELS.astype(np.uint16) * 257)
    assert extract_points(save_and_reopen(image)) == FOREGROUND
    assert extract_points(save_and_reopen(image, transparency=0)) == [[2, 0], [2, 1], [0, 2]]


def build_tiff(strip, bit_depth, photometric, sample_format=1):
    """An uncompressed 3 x 3 grayscale TIFF."""
    tags = {256: 3, 257: 3, 258: bit_depth, 262: photometric, 273: 8, 279: len(strip)}
    tags[339] = sample_format
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return Image.open(io.BytesIO(b"II*\0" + struct.pack("<I", 8 + len(strip)) + strip + directory))


def test_12_bit_tiff_is_scaled_by_its_declared_depth():
    rows = [
        "".join(f"{value * 4095 // 255:03x}" for value in row) + "0" for row in GRAY_PIXELS.tolist()
    ]
    assert extract_points(build_tiff(bytes.fromhex("".join(rows)), 12, photometric=1)) == FOREGROUND


@pytest.mark.parametrize(("dtype", "black"), [("u1", 255), ("<u2", 65535), ("<f4", 1)])
def test_white_is_zero_tiff_is_inverted_at_every_depth(dtype, black):
    samples = ((255.0 - GRAY_PIXELS) * black / 255).astype(dtype)
    sample_format = 3 if dtype == "<f4" else 1
    assert (
        extract_points(build_tiff(samples.tobytes(), 8 * samples.itemsize, 0, sample_format))
        == FOREGROUND
    )


@pytest.mark.parametrize("maxval", [1023, 65535])
def test_pgm_is_scaled_by_its_maxval(maxval):
    samples = np.rint(GRAY_PIXELS / 255 * maxval).astype(">u2")
    assert (
        extract_points(Image.open(io.BytesIO(b"P5 3 3 %d " % maxval + samples.tobytes())))
        == FOREGROUND
    )


def test_32_bit_image_above_255_has_an_unknown_scale():
    with pytest.raises(ValueError, match="scale is unknown"):
        extract_points(Image.fromarray(GRAY_PIXELS.astype(np.int32) * 16))


def test_alpha_below_one_8_bit_step_is_not_transparent():
    assert extract_points(np.array([[(0, 1), (0, 0)]], np.uint16)) == [[0, 0]]


@pytest.mark.parametrize("invert", [False, True])
def test_pixel_with_zero_alpha_is_background(invert):
    pixels = np.array([[(99, 99, 99, 0), (99, 99, 99, 1), (0, 0, 0, 0)]], np.uint8)
    assert extract_points(pixels, invert=invert) == [[1, 0]]
    assert extract_points(Image.fromarray(pixels), invert=invert) == [[1, 0]]


@pytest.mark.parametrize("mode", ["L", "P"])
def test_transparent_color_key_is_background(mode):
    image = save_and_reopen(Image.fromarray(GRAY_PIXELS).convert(mode), transparency=0)
    assert extract_points(image) == [[2, 0], [2, 1], [0, 2]]


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
def test_exif_orientation_is_applied(image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # a quarter turn clockwise
    image = Image.fromarray(np.array([[0, 255, 255], [255, 255, 255]], np.uint8))
    assert extract_points(save_and_reopen(image, image_format, exif=exif)) == [[1, 0]]


@pytest.mark.parametrize("shape", [(2, 2), (0, 0)])
def test_blank_image_has_no_points(shape):
    assert gridscan.image_points(np.ones(shape)).shape == (0, 2)


@pytest.mark.parametrize(
    ("image", "options", "error", "message"),
    [
        ("page.png", {}, TypeError, "PIL.Image.open"),
        (np.zeros(4), {}, ValueError, "shape"),
        (np.zeros((3, 8, 8)), {}, ValueError, "shape"),
        (GRAY_PIXELS.astype(float), {}, ValueError, "from 0 to 1"),
        ([[np.nan]], {}, ValueError, "nan"),
        ([[300]], {}, ValueError, "from 0 to 255"),
        (GRAY_PIXELS, {"threshold": 256}, ValueError, "threshold"),
        (GRAY_PIXELS, {"threshold": "235"}, TypeError, "threshold"),
    ],
)
def test_invalid_argument_raises_error_naming_the_cause(image, options, error, message):
    with pytest.raises(error, match=message):
        gridscan.image_points(image, **options)
