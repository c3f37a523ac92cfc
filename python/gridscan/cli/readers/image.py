"""Images: foreground pixels as input points, and clusters rendered as output."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageFile, ImageOps

import gridscan
from gridscan.cli import _formats
from gridscan.cli._errors import CliError, translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.base import AddedColumns, Array, ArrayReader

_MAX_PIXEL_COUNT = 2**32
_PALETTE_FORMATS = ("PNG", "GIF", "BMP", "TIFF")
_ENCODER_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 3},
    "TIFF": {"compression": "tiff_lzw"},
    "WEBP": {"lossless": True},
    "JPEG": {"quality": 95, "subsampling": 0},
}


class ImageReader(ArrayReader):
    """The columns are x and y of the foreground pixels."""

    is_rewrite_lossless = False

    def __init__(self, options: Options) -> None:
        super().__init__(options, ["x", "y"])
        Image.MAX_IMAGE_PIXELS = None  # Pillow's limit is for servers, and rejects ordinary scans.
        with (
            translate_read_errors(options.input, SyntaxError, ValueError),
            Image.open(options.input) as image,
        ):
            if image.width * image.height > _MAX_PIXEL_COUNT:
                raise CliError(
                    f"{options.input} has {image.width:,} x {image.height:,} pixels, "
                    f"and the limit is {_MAX_PIXEL_COUNT:,} in total"
                )
            if image.format == "TIFF":
                _validate_strips_cover_image(image)
            if getattr(image, "is_animated", False):
                self.notes.append("The image has several frames, and only the first is used.")
            ImageOps.exif_transpose(image, in_place=True)
        self._size = width, height = image.size
        threshold_option = {} if options.threshold is None else {"threshold": options.threshold}
        self._points = gridscan.image_points(image, invert=bool(options.invert), **threshold_option)
        foreground_fraction = len(self._points) / (width * height)
        self.notes.append(f"Kept {foreground_fraction:.1%} of the {width} x {height} pixels.")
        if foreground_fraction > 0.5 or foreground_fraction == 0:
            self.notes.append("To select other pixels as foreground, see --threshold and --invert.")

    def infer_coordinate_columns(self, excluded: Sequence[int]) -> list[int]:
        return [0, 1]

    def get_column(self, index: int) -> Array:
        return self._points[:, index]

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        if _formats.get_output_format(path) is not Format.IMAGE:
            return super().write_labelled(file, path, added)
        assert added.clustering is not None
        image_format = Image.registered_extensions()[_formats.get_extension(path)]
        image = self._render_clusters(added.clustering)
        if image_format not in _PALETTE_FORMATS:
            image = image.convert("RGB")
        image.save(file, image_format, **_ENCODER_OPTIONS.get(image_format, {}))

    def _render_clusters(self, result: gridscan.Clustering) -> Image.Image:
        background = (0, 0, 0) if self.options.invert else (255, 255, 255)
        colors = np.vstack([background, result.colours()]).astype(np.uint8)
        # Non-adjacent clusters share colors, so a palette holds all. It encodes faster than RGB.
        palette, palette_indices = np.unique(colors, axis=0, return_inverse=True)
        palette_indices = palette_indices.ravel().astype(np.uint8)
        canvas = np.full(self._size[::-1], palette_indices[0])
        canvas[self._points[:, 1], self._points[:, 0]] = palette_indices[1:][result.labels]
        image = Image.fromarray(canvas)
        image.putpalette(palette.tobytes())
        return image


def _validate_strips_cover_image(image: ImageFile.ImageFile) -> None:
    """Pillow fills the rows that no strip holds with black, which would all be foreground."""
    extents = (tile.extents for tile in image.tile if tile.extents)
    stored_count = sum((right - left) * (bottom - top) for left, top, right, bottom in extents)
    if stored_count < (pixel_count := image.width * image.height):
        raise ValueError(f"it declares {pixel_count:,} pixels, but stores {stored_count:,}")
