"""LAS and LAZ input and output."""

import struct
from pathlib import Path

import laspy
import numpy as np
import pyogrio
import pyproj
import pytest

from support.cli import EPS_FLAGS, LABELS, POSITIONS, XY, run_fixture  # noqa: F401


def write_point_cloud(path):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = [0.25] * 3, [600_000, 800_000, 0]
    header.system_identifier = "a scanner"
    header.vlrs.append(laspy.VLR("someone", 7, "a note", b"keep me"))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = np.full(5, 600_000.0), np.full(5, 800_000.0), XY[:, 0]
    cloud.intensity, cloud.classification = np.arange(5), [2, 2, 2, 2, 6]
    cloud.write(path)
    return cloud


@pytest.mark.parametrize(
    ("input_path", "output_path"), [("t.las", "out.laz"), ("t.laz", "out.las")]
)
def test_output_adds_label_dimension_and_preserves_other_fields(run, input_path, output_path):
    before = write_point_cloud(input_path)
    assert "may be feet" in run(f"cluster {input_path} {EPS_FLAGS} -o {output_path}").err
    after = laspy.read(output_path)
    assert after.cluster.tolist() == LABELS
    assert after.header.are_points_compressed == output_path.endswith("z")
    assert after.header.system_identifier == "a scanner"
    assert after.vlrs.get_by_id("someone")[0].record_data == b"keep me"
    for name in ["x", "y", *before.point_format.dimension_names]:
        np.testing.assert_array_equal(after[name], before[name])


def test_existing_label_dimension_requires_replace(run):
    write_point_cloud("t.las")
    command = f"cluster t.las {EPS_FLAGS} -o t.las"
    run(command)
    assert "--replace" in run(command).error_line
    run(f"{command} --replace --group classification")
    assert laspy.read("t.las").cluster.tolist() == [0, 0, -1, -1, -1]
    assert "standard LAS field" in run(f"{command} --replace --label-column intensity").error_line


@pytest.mark.parametrize(
    ("flags", "expected_crs"),
    [("", "EPSG:27700"), ("--crs EPSG:2992", "EPSG:2992"), ("--columns x,z", None)],
)
@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_gis_outputs_have_crs_of_file(run, flags, expected_crs):
    cloud = write_point_cloud("t.las")
    cloud.header.add_crs(pyproj.CRS("EPSG:27700"))
    cloud.write("t.laz")
    run(f"cluster t.laz {EPS_FLAGS} -o points.gpkg --summary hulls.gpkg {flags}")
    for path in "points.gpkg", "hulls.gpkg":
        assert pyogrio.read_info(path)["crs"] == expected_crs


def test_table_output_has_scaled_coordinates_and_attributes(run):
    write_point_cloud("t.laz")
    result = run(f"cluster t.laz {EPS_FLAGS}")
    assert result.rows[0][:4] == ["x", "y", "z", "intensity"]
    assert result.rows[2][:4] == ["600000", "800000", "1", "1"]
    assert result.labels == LABELS


both_outputs = pytest.mark.parametrize("output_path", ["out.las", "out.laz"])
EXTRA_BYTES_KEY = (b"LASF_Spec", 4)


def pack_record(user_id, record_id, payload, is_extended=False):
    layout = "<H16sHQ32s" if is_extended else "<H16sHH32s"
    return struct.pack(layout, 0xAABB, user_id, record_id, len(payload), b"\xe9" * 32) + payload


def pack_descriptor(name, data_type, options=0, no_data=0, minimum=0, maximum=0, scale=0.0):
    values = (data_type, options, name, no_data, minimum, maximum, scale)
    return struct.pack("<2xBB32s4xq16xq16xq16xd72x", *values)


def build_las(minor_version=4, point_format=1, vlrs=(), extra_bytes=None, evlrs=(), waveforms=b""):
    """Build a file byte by byte, with points at `POSITIONS` and random standard attributes."""
    dtype = laspy.PointFormat(point_format).dtype()
    points = np.frombuffer(bytearray(np.random.default_rng(0).bytes(5 * dtype.itemsize)), dtype)
    points["X"], points["Y"], points["Z"] = POSITIONS, 0, 0
    points["raw_classification" if point_format < 6 else "classification_flags"] = 0
    records = points.view(np.uint8).reshape(5, -1)
    if extra_bytes is not None:
        records = np.hstack([records, extra_bytes.view(np.uint8).reshape(5, -1)])
    header = bytearray({3: 235, 4: 375}.get(minor_version, 227))
    points_offset = len(header) + sum(map(len, vlrs)) + 2
    trailer_offset = points_offset + records.size
    software = "Géomètre".encode("cp1252")
    struct.pack_into("<4s20xBB32s32s", header, 0, b"LASF", 1, minor_version, "é".encode(), software)
    sizes = (len(header), points_offset, len(vlrs), point_format, records.shape[1], 5)
    struct.pack_into("<HIIBHI20x3d", header, 94, *sizes, 1, 1, 1)
    if waveforms:
        struct.pack_into("<Q", header, 227, trailer_offset + sum(map(len, evlrs)))
    if minor_version == 4:
        evlr_count = len(evlrs) + bool(waveforms)
        struct.pack_into("<QIQ", header, 235, trailer_offset * bool(evlr_count), evlr_count, 5)
    return b"".join([header, *vlrs, b"\xcc\xdd", records.tobytes(), *evlrs, waveforms])


def cluster_las(run, content, output_path, flags=""):
    """Return the output as laspy reads it, after checking its standard fields."""
    result = run(f"cluster t.las {EPS_FLAGS} {flags} -o {output_path}", content)
    assert result.status == 0, result.err
    output = laspy.read(output_path)
    points_offset, point_size = struct.unpack_from("<I5xH", content, 96)
    standard_size = laspy.PointFormat(output.point_format.id).size
    expected = np.frombuffer(content, np.uint8, 5 * point_size, points_offset).reshape(5, -1)
    actual = output.points.array.view(np.uint8).reshape(5, -1)
    np.testing.assert_array_equal(actual[:, :standard_size], expected[:, :standard_size])
    return output


@both_outputs
@pytest.mark.parametrize("minor_version", range(5))
def test_header_and_records_are_copied_verbatim(run, minor_version, output_path):
    padded_geo_keys = struct.pack("<12H", 1, 1, 0, 1, 1024, 0, 1, 1, 0, 0, 0, 0)
    vlrs = [
        pack_record(b"LASF_Projection", 34735, padded_geo_keys),
        pack_record(b"LASF_Spec", 0, struct.pack("<B15s", 2, b"bare-earth")),
    ]
    content = build_las(minor_version, vlrs=vlrs)
    assert cluster_las(run, content, output_path).cluster.tolist() == LABELS
    output = Path(output_path).read_bytes()
    # Bytes 96 to 106 describe the layout. The legacy point count follows them.
    vlrs_end = content.index(b"\xcc\xdd")
    assert output[:96] + output[107:vlrs_end] == content[:96] + content[107:vlrs_end]


@both_outputs
@pytest.mark.parametrize(("minor_version", "point_format"), [(3, 4), (3, 5), (4, 9), (4, 10)])
def test_internal_waveforms_are_preserved(run, minor_version, point_format, output_path):
    waveforms = pack_record(b"LASF_Spec", 65535, bytes(range(200)), is_extended=True)
    evlrs = [pack_record(b"copc", 1000, bytes(32), True), pack_record(b"vendor", 1, b"kept", True)]
    content = build_las(
        minor_version, point_format, evlrs=evlrs * (minor_version == 4), waveforms=waveforms
    )
    output = cluster_las(run, content, output_path)
    run(f"cluster {output_path} {EPS_FLAGS} --replace -o {output_path}")
    offset = laspy.read(output_path).header.start_of_waveform_data_packet_record
    assert Path(output_path).read_bytes()[offset:] == waveforms
    if minor_version == 4:
        assert [record.user_id for record in output.evlrs] == ["vendor", "LASF_Spec"]


@both_outputs
def test_descriptors_of_all_extra_bytes_records_are_preserved(run, output_path):
    descriptors = [
        pack_descriptor(b"depth", 4, 0b1111, -99, 1, 4, 0.5),
        pack_descriptor(b"score", 4),
    ]
    vlrs = [pack_record(*EXTRA_BYTES_KEY, descriptor) for descriptor in descriptors]
    values = np.array([[1, 5], [2, 6], [-99, 7], [3, 8], [4, 9]], "<i2")
    output = cluster_las(run, build_las(vlrs=vlrs, extra_bytes=values), output_path)
    assert list(output.depth) == list(values[:, 0] / 2)
    assert output.score.tolist() == [5, 6, 7, 8, 9]
    assert output.cluster.tolist() == LABELS
    *kept, label = output.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert list(map(bytes, kept)) == descriptors
    assert (label.min, label.max) == (None, None)
    command = f"cluster t.las {EPS_FLAGS} --columns depth"
    assert "row 3 has no finite number" in run(command).error_line
    assert run(f"{command} --missing noise").labels == [0, 0, -1, 0, 0]


@pytest.mark.parametrize("size", [1, 2, 8, 30])
def test_undocumented_extra_bytes_keep_their_offset(run, size):
    values = np.arange(5 * size, dtype=np.uint8).reshape(5, size)
    output = cluster_las(run, build_las(extra_bytes=values), "out.laz")
    assert output.cluster.tolist() == LABELS
    records = output.points.array.view(np.uint8).reshape(5, -1)
    np.testing.assert_array_equal(records[:, -4 - size : -4], values)


def test_replacing_an_attribute_preserves_those_after_it(run):
    vlr = pack_record(
        *EXTRA_BYTES_KEY, pack_descriptor(b"cluster", 1) + pack_descriptor(b"score", 1)
    )
    content = build_las(vlrs=[vlr], extra_bytes=np.arange(10, dtype=np.uint8))
    output = cluster_las(run, content, "out.las", "--replace")
    assert output.score.tolist() == [1, 3, 5, 7, 9]
    assert output.cluster.tolist() == LABELS


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize(
    "flags", ["", "--columns x,y --weight intensity --summary s.csv --plot p.png"]
)
def test_withheld_points_are_noise_and_connect_no_cluster(run, point_format, flags):
    cloud = laspy.LasData(laspy.LasHeader(point_format=point_format))
    cloud.x, cloud.y, cloud.z = np.array([[0, 1, 2, 8, 9], [0] * 5, [0] * 5], float)
    cloud.withheld, cloud.intensity = [0, 1, 0, 0, 0], [1] * 5
    cloud.write("t.las")
    run(f"cluster t.las {EPS_FLAGS} {flags} -o out.las")
    output = laspy.read("out.las")
    assert output.cluster.tolist() == [-1, -1, -1, 0, 0]
    assert list(output.x) == [0, 1, 2, 8, 9]


def test_unchunked_laz_is_read(run):
    cloud = laspy.LasData(laspy.LasHeader(point_format=1))
    cloud.x, cloud.y, cloud.z = XY[:, 0], XY[:, 1], XY[:, 1]
    cloud.write("t.laz")
    content = bytearray(Path("t.laz").read_bytes())
    (points_offset,) = struct.unpack_from("<I", content, 96)
    (chunk_table_offset,) = struct.unpack_from("<q", content, points_offset)
    struct.pack_into("<H10xI", content, content.index(b"laszip encoded") + 52, 1, 0)
    unchunked = content[:points_offset] + content[points_offset + 8 : chunk_table_offset]
    assert run(f"cluster t.laz {EPS_FLAGS}", unchunked).labels == LABELS


@both_outputs
def test_empty_input_gives_empty_output(run, output_path):
    laspy.LasData(laspy.LasHeader()).write("t.laz")
    run(f"cluster t.laz {EPS_FLAGS} -o {output_path}")
    assert laspy.read(output_path).cluster.tolist() == []


@pytest.mark.parametrize(("path", "count"), [("t.las", 0), ("t.las", 6), ("t.laz", 60_000)])
def test_incorrect_point_count_is_rejected(run, path, count):
    write_point_cloud(path)
    content = bytearray(Path(path).read_bytes())
    struct.pack_into("<Q", content, 247, count)
    assert f"declares {count:,} points" in run(f"cluster {path} {EPS_FLAGS}", content).error_line


def test_copc_input_is_not_overwritten(run):
    content = build_las(vlrs=[pack_record(b"copc", 1, bytes(160))])
    assert "would lose data" in run(f"cluster t.las {EPS_FLAGS} -o t.las", content).error_line


def test_wave_packets_of_several_scanner_channels_are_preserved_or_rejected(run):
    header = laspy.LasHeader(point_format=9)
    content = bytearray(np.random.default_rng(0).bytes(200 * header.point_format.size))
    cloud = laspy.LasData(header, laspy.PackedPointRecord.from_buffer(content, header.point_format))
    cloud.write("t.las")
    result = run(f"cluster t.las {EPS_FLAGS} -o out.laz")
    if result.status == 0:  # with a lazrs that encodes them exactly
        np.testing.assert_array_equal(laspy.read("out.laz").wavepacket_size, cloud.wavepacket_size)
    else:
        assert "would alter the wave packets" in result.error_line
        assert not Path("out.laz").exists()


def test_chunk_table_offset_is_validated_and_may_be_stored_last(run):
    write_point_cloud("t.laz")
    content = Path("t.laz").read_bytes()
    (start,) = struct.unpack_from("<I", content, 96)
    head, table_offset, tail = content[:start], content[start : start + 8], content[start + 8 :]
    command = f"cluster t.laz {EPS_FLAGS}"
    assert run(command, head + struct.pack("<q", -1) + tail + table_offset).labels == LABELS
    huge_table = struct.pack("<II", 0, 2**32 - 1)
    invalid = head + struct.pack("<q", len(content)) + tail + huge_table
    assert "chunk table" in run(command, invalid).error_line
