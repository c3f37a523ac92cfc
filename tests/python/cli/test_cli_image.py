"""Image input and output."""

import numpy as np
import pytest
from PIL import ExifTags, Image

import gridscan
from support.cli import EPS_FLAGS, run_fixture  # noqa: F401


def create_dot_pixels():
    """A row of 40 create_dot_pixels of 2 by 2 pixels, and one isolated pixel."""
    pixels = np.full((10, 160), 255, np.uint8)
    pixels[2:4] = np.tile([0, 200, 255, 255], 40)
    pixels[8, 8] = 0
    return pixels


@pytest.mark.parametrize("output_path", ["out.png", "out.tif", "out.webp"])
def test_each_cluster_has_one_color_distinct_from_adjacent_clusters(run, output_path):
    Image.fromarray(create_dot_pixels()).save("t.png")
    assert (
        "Kept 10.1% of the 160 x 10 pixels"
        in run(f"cluster t.png {EPS_FLAGS} -o {output_path}").err
    )
    output = np.asarray(Image.open(output_path).convert("RGB"))
    np.testing.assert_array_equal((output == 255).all(axis=2), create_dot_pixels() == 255)
    colors = output[2, 0::4]
    np.testing.assert_array_equal(output[3, 1::4], colors)
    assert (colors[1:] != colors[:-1]).any(axis=1).all()
    assert len(set(output[8, 8])) == 1  # grey


def test_table_output_applies_threshold_and_invert(run):
    Image.fromarray(255 - create_dot_pixels()).save("t.png")
    result = run(f"cluster t.png {EPS_FLAGS} --invert --threshold 100")
    xy = gridscan.image_points(create_dot_pixels(), threshold=100)
    assert result.rows[0] == ["x", "y", "cluster"]
    expected = np.column_stack([xy, gridscan.cluster(xy, 1, 2).labels])
    np.testing.assert_array_equal(np.array(result.rows[1:], int), expected)


def test_output_applies_exif_orientation(run):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(create_dot_pixels()).save("t.jpg", exif=exif)
    run(f"cluster t.jpg {EPS_FLAGS} -o out.jpg")
    with Image.open("out.jpg") as output:
        assert output.size == (10, 160)


def test_blank_image_report_names_threshold_flag(run):
    Image.new("L", (3, 3), 255).save("t.png")
    result = run(f"cluster t.png {EPS_FLAGS} -o out.png")
    assert result.status == 0
    assert "--threshold" in result.err


def test_unknown_scale_and_encoder_limit_print_one_line_errors(run):
    Image.new("F", (3, 3), 70).save("t.tif")
    assert "from 0 to 1" in run(f"cluster t.tif {EPS_FLAGS}").error_line
    Image.new("L", (20_000, 1)).save("t.png")
    assert "cannot write out.webp" in run(f"cluster t.png {EPS_FLAGS} -o out.webp").error_line


@pytest.mark.parametrize(
    ("path", "mode"),
    [("t.pbm", "1"), ("t.pnm", "L"), ("t.jfif", "L"), ("t.jp2", "L"), ("t.tif", "I")],
)
def test_format_and_mode_do_not_change_the_points(run, path, mode):
    pixels = np.full((8, 16), 255, np.uint8)
    pixels[:, 8:] = 0
    Image.fromarray(pixels).convert(mode).save(path)
    rows = run(f"cluster {path} {EPS_FLAGS}").rows[1:]
    assert rows == [[str(x), str(y), "0"] for y in range(8) for x in range(8, 16)]


def test_image_above_pillows_pixel_limit_is_read(run):
    image = Image.new("1", (14_000, 14_000), 1)
    image.putpixel((13_999, 13_998), 0)
    image.save("t.png", compress_level=1)
    assert run(f"cluster t.png {EPS_FLAGS}").rows[1:] == [["13999", "13998", "-1"]]


def test_image_above_the_pixel_limit_is_rejected_before_decoding(run):
    assert (
        "100,000 x 100,000 pixels"
        in run(f"cluster t.pbm {EPS_FLAGS}", b"P4 100000 100000 ").error_line
    )
