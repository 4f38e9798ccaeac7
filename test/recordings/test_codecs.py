import math
import struct
import zlib
from dataclasses import fields

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import made_up
from recordings.made_up import SECOND, new, packed
from scipy.spatial.transform import Rotation

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.codecs import decode, encode, image_bytes, point_cloud_bytes
from beam_tracking_ros.sensing import readings
from beam_tracking_ros.sensing.maps.camera import shrunk
from beam_tracking_ros.sensing.site import Mount, Site

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
RANDOM = np.random.default_rng(0)
STAMP = 1_700_000_000 * SECOND + 5


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


READINGS = [
    readings.Cloud(STAMP, "lidar", floats(5, 3)),
    readings.Cloud(STAMP, "lidar", floats(0, 3)),
    readings.Fix(STAMP, 48.1, -11.5, math.nan),
    readings.Fix(STAMP, math.nan, math.nan, math.nan),
    readings.Heading(STAMP, -2.5),
    readings.Heading(STAMP, math.nan),
    readings.Boxes(STAMP, "site", floats(2, 3), np.abs(floats(2, 3)), np.array([0.5, -3.0])),
    readings.Boxes(STAMP, "site", floats(0, 3), floats(0, 3), floats(0)),
    readings.Picture(STAMP, "camera", RANDOM.integers(0, 255, (4, 6, 3), np.uint8)),
    readings.Picture(STAMP, "camera", cv2.imencode(".jpg", np.zeros((4, 6, 3), np.uint8))[1].tobytes()),
    readings.Picture(STAMP, "camera", cv2.imencode(".png", np.zeros((4, 6), np.uint16))[1].tobytes()),
    readings.RadarCube(STAMP, "radar", floats(8, 3) + 1j * floats(8, 3)),
    readings.RadarPoints(STAMP, "radar", floats(4, 3), floats(4), floats(4)),
    readings.Report(STAMP, np.array([-60, np.nan, -70], np.float32)),
    readings.VoxelMatrix(STAMP, RANDOM.integers(-3, 1, (3, 4, 10), np.int8)),
    readings.CoordinateMatrix(STAMP, RANDOM.integers(0, 11, (3, 4, 1), np.int8)),
    readings.BaseStationFix(1.0, 2.0, 3.0),
    readings.DriveNumber(7),
    readings.StaticTransforms((readings.Transform("base_link", "lidar", (1, 2, 3), (0, 0, 1, 0)),)),
    Site(episode=0, codebook=Codebook(kind="dft", beams=8), mounts={"lidar": Mount(parent="vehicle")}),
]


def assert_same(decoded, reading):
    assert type(decoded) is type(reading)
    if not isinstance(reading, readings.Stamped):
        assert decoded == reading
        return
    for field in fields(reading):
        value, expected = getattr(decoded, field.name), getattr(reading, field.name)
        if isinstance(expected, float | np.ndarray):
            assert np.shape(value) == np.shape(expected)
            np.testing.assert_allclose(value, expected, rtol=1e-12)
        else:
            assert value == expected


@pytest.mark.parametrize("reading", READINGS, ids=lambda reading: type(reading).__name__)
def test_a_reading_survives_our_codec_and_ros_own(reading):
    topic, msgtype, raw = encode(reading)
    assert_same(decode(topic, msgtype, raw), reading)
    serialization = pytest.importorskip("rclpy.serialization")
    package, _, name = msgtype.split("/")
    if package != "tf2_msgs":  # the wheels lack it
        message = serialization.deserialize_message(raw, getattr(pytest.importorskip(f"{package}.msg"), name))
        assert_same(decode(topic, msgtype, serialization.serialize_message(message)), reading)


@settings(seeded, max_examples=600)
@given(st.sampled_from(READINGS), st.data())
def test_a_damaged_message_gives_a_reading_or_an_input_error(reading, data):
    topic, msgtype, raw = encode(reading)
    damaged = bytearray(raw)
    for place, value in data.draw(st.lists(st.tuples(st.integers(0, len(raw) - 1), st.integers(0, 255)))):
        damaged[place] = value
    length = data.draw(st.just(len(raw)) | st.integers(0, len(raw)))
    try:
        assert type(decode(topic, msgtype, bytes(damaged[:length]))) is type(reading)
    except InputError as error:
        assert str(error).startswith(f"{topic}: ")


@seeded
@given(
    order=st.permutations(["x", "y", "z", "ring"]),
    kinds=st.just(["f4"] * 4) | st.lists(st.sampled_from(list(made_up.DATATYPES)), min_size=4, max_size=4),
    paddings=st.lists(st.sampled_from([0, 0, 1, 4]), min_size=5, max_size=5),
    shape=st.tuples(st.integers(0, 3), st.integers(0, 4)),
    big=st.booleans(),
    little_cdr=st.booleans(),
)
def test_any_cloud_layout_gives_its_points(order, kinds, paddings, shape, big, little_cdr):
    values = np.arange(math.prod(shape) * 4).reshape(*shape, 4)
    columns = {"x": 0, "y": 1, "z": 2, "ring": 3}
    layout, step = [], 0
    for name, kind, padding in zip(order, kinds, paddings, strict=False):
        layout.append((name, step, kind))
        step += int(kind[1]) + padding
    row_step = shape[1] * step + paddings[4]
    data = bytearray(b"\xee" * shape[0] * row_step)
    for row, column in np.ndindex(shape):
        for name, offset, kind in layout:
            code = (">" if big else "<") + np.dtype(kind).char
            struct.pack_into(
                code, data, row * row_step + column * step + offset, values[row, column, columns[name]]
            )
    message = made_up.cloud(sorted(layout), step, data, shape[1], shape[0], row_step, big)
    cloud = decode("lidar/points", *packed(message, little_cdr))
    assert (cloud.frame_id, cloud.stamp, cloud.points.dtype) == ("sensor", SECOND, np.float32)
    np.testing.assert_array_equal(cloud.points, values[..., :3].reshape(-1, 3))


def test_a_padded_float_cloud_is_a_view_of_the_message():
    points = np.zeros(9, [("ring", "<u2"), ("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("time", "<f8")])
    points["y"] = np.arange(9)
    raw = point_cloud_bytes(STAMP, "lidar", points)
    cloud = decode("lidar/points", "sensor_msgs/msg/PointCloud2", raw)
    assert np.shares_memory(cloud.points, np.frombuffer(raw, np.uint8))
    assert cloud.points[:, 1].tolist() == list(range(9))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"width": 2}, "2 points need 24 bytes"),
        ({"point_step": 10}, "'z' lies outside"),
        ({"fields": []}, "no field 'x'"),
        ({"width": 2**31, "height": 2**31}, "over the limit"),
    ],
)
def test_an_inconsistent_cloud_is_refused_with_its_cause(change, cause):
    message = made_up.xyz_cloud()
    vars(message).update(change)
    with pytest.raises(InputError, match=cause):
        decode("lidar/points", *packed(message))


def test_a_laser_scan_lies_in_its_plane_without_the_ranges_outside_its_limits():
    ranges = np.array([2, 3, np.inf, 0.01, 99], np.float32)
    scan = new("sensor_msgs/LaserScan", made_up.header(), 0, 6.3, math.pi / 2, 0, 0, 0.1, 30, ranges, ranges)
    points = decode("lidar/points", *packed(scan)).points
    np.testing.assert_allclose(points[:2], [[2, 0, 0], [0, 3, 0]], atol=1e-6)
    assert np.isnan(points[2:]).all()


RED, GREEN, BLUE = 200, 100, 30
COLOUR = {"r": RED, "g": GREEN, "b": BLUE, "a": 255}
LUMA, CB, CR = 121, 82, 176  # the same colour in BT.601


def tiled(tile, kind="u1"):
    """A 4 x 4 picture of one repeated tile."""
    tile = np.atleast_3d(np.array(tile)) * (257 if kind[-1] == "2" else 1)
    return np.tile(tile, (4 // tile.shape[0], 4 // tile.shape[1], 1)).astype(kind)


def colour_pictures():
    for kind, bits in (("u1", 8), ("<u2", 16), (">u2", 16)):
        for order in ("rgb", "bgr", "rgba", "bgra"):
            yield f"{order}{bits}", tiled([[[COLOUR[c] for c in order]]], kind)
        for order in ("rggb", "bggr", "gbrg", "grbg"):
            yield f"bayer_{order}{bits}", tiled(np.reshape([COLOUR[c] for c in order], (2, 2)), kind)
    yield "8UC3", tiled([[[BLUE, GREEN, RED]]])
    yield "yuv422", tiled([[[CB, LUMA], [CR, LUMA]]])
    yield "yuv422_yuy2", tiled([[[LUMA, CB], [LUMA, CR]]])
    yield "nv21", np.vstack([tiled([[LUMA]]), tiled([[CR, CB]])[:2]])
    yield "nv12", np.vstack([tiled([[LUMA]]), tiled([[CB, CR]])[:2]])


@pytest.mark.parametrize("padding", [0, 3])
def test_every_colour_encoding_gives_the_same_bgr(padding):
    for encoding, array in colour_pictures():
        picture = decode("camera/image", *packed(made_up.image(array, encoding, padding, size=(4, 4))))
        assert picture.image.dtype == np.uint8
        np.testing.assert_allclose(
            picture.image, np.tile([BLUE, GREEN, RED], (4, 4, 1)), atol=2, err_msg=encoding
        )


@pytest.mark.parametrize(("encoding", "kind"), [("mono8", "u1"), ("mono16", ">u2"), ("16UC1", "<u2")])
def test_a_grey_picture_fills_three_channels(encoding, kind):
    picture = decode("camera/image", *packed(made_up.image(tiled([[90]], kind), encoding, padding=1)))
    np.testing.assert_array_equal(picture.image, np.full((4, 4, 3), 90))


def test_a_packed_picture_is_refused_by_its_declared_size():
    png = bytearray(cv2.imencode(".png", np.zeros((1, 1), np.uint8))[1])
    struct.pack_into(">II", png, 16, 30_000, 30_000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    with pytest.raises(InputError, match="900,000,000 is over the limit"):
        decode(*encode(readings.Picture(STAMP, "camera", bytes(png))))
    jpeg = bytearray(cv2.imencode(".jpg", np.zeros((1, 1), np.uint8))[1])
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 30_000, 30_000)
    with pytest.raises(InputError, match="over the limit"):
        decode(*encode(readings.Picture(STAMP, "camera", bytes(jpeg))))


@pytest.mark.parametrize(
    ("topic", "encoding", "size"),
    [
        ("camera/image", "mono8", (10_000, 10_000)),
        ("radar/cube", "32FC2", (5000, 5000)),
        ("radio/powers", "32FC1", (1, 5000)),
        ("fusion/voxels", "8SC100", (1000, 1000)),
        ("fusion/voxels", "8SC200", (1, 1)),
    ],
)
def test_an_image_over_its_limit_is_refused_before_it_is_read(topic, encoding, size):
    with pytest.raises(InputError, match="over the limit"):
        decode(topic, *packed(made_up.image(np.zeros((1, 1), np.uint8), encoding, size=size)))


@pytest.mark.parametrize(
    "fault",
    [{"status": -1}, {"latitude": 0.0, "longitude": 0.0}, {"longitude": math.nan}, {"latitude": 91.0}],
)
def test_a_fix_that_is_none_has_no_latitude(fault):
    assert math.isnan(decode("gnss/fix", *packed(made_up.fix(**fault))).latitude)


@pytest.mark.parametrize("status", [-2, 0, 1, 2])
def test_a_fix_without_altitude_or_covariance_is_kept(status):
    fix = decode("gnss/fix", *packed(made_up.fix(0.0, 350.0, math.inf, status)))
    assert (fix.latitude, fix.longitude) == (0.0, -10.0)
    assert math.isnan(fix.altitude)


def test_the_heading_of_a_tilted_vehicle_is_where_its_nose_points():
    rotation = Rotation.from_euler("xyz", [0.3, -0.2, 2.0])
    topic, msgtype, raw = encode(readings.Heading(STAMP, 0.0))
    imu = made_up.STORE.deserialize_cdr(raw, msgtype)
    imu.orientation = new("geometry_msgs/Quaternion", *(2 * rotation.as_quat()))
    assert decode(topic, *packed(imu)).yaw == pytest.approx(2.0)
    imu.orientation = new("geometry_msgs/Quaternion", 0, 0, 0, 0)
    assert math.isnan(decode(topic, *packed(imu)).yaw)


def test_infinite_powers_were_not_measured():
    powers = np.array([[-np.inf, -61.5, np.inf, np.nan]], ">f8")
    report = decode("radio/powers", *packed(made_up.image(powers, "64FC1")))
    np.testing.assert_array_equal(report.powers, [np.nan, -61.5, np.nan, np.nan])


def test_a_matrix_has_rows_x_columns_y_and_channels_z():
    cells = np.zeros((2, 3, 5), np.int8)
    cells[1, 2, 4] = -3
    image = made_up.STORE.deserialize_cdr(image_bytes(STAMP, "site", cells), "sensor_msgs/msg/Image")
    assert (image.height, image.width, image.encoding, image.step, image.data[-1]) == (2, 3, "8SC5", 15, 253)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        pytest.param("[" * 9999, "not JSON", id="deep"),
        pytest.param('{"episode": ' + "9" * 400 + "}", "not JSON", id="huge"),
        ('{"episod": 1}', "did you mean 'episode'"),
    ],
)
def test_a_bad_site_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        decode("site", *packed(new("std_msgs/String", text)))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_picture_of_fewer_bits_than_its_16_keeps_its_brightness(bits):
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    wide = levels.astype("<u2") << (bits - 8)
    raw = decode("camera/image", *packed(made_up.image(wide, "mono16")))
    np.testing.assert_array_equal(raw.image, np.dstack([levels] * 3))
    for picture in (wide, np.dstack([wide] * 3)):
        png = cv2.imencode(".png", picture)[1].tobytes()
        np.testing.assert_array_equal(shrunk(png, 16, 16), raw.image)


def radar_with(**values):
    """One detection at (3, 4, 0)."""
    values = {"x": 3, "y": 4, "z": 0} | values
    layout = [(name, 4 * place, "f4") for place, name in enumerate(values)]
    message = made_up.cloud(layout, 4 * len(values), np.array([*values.values()], "<f4").tobytes(), 1)
    return decode("radar/points", *packed(message))


@pytest.mark.parametrize(
    "values",
    [
        {"noise_db": 1, "snr_db": 12, "v_doppler_mps": 3},
        {"RadialVelocity": 3, "RCS_dBsm": 12},
        {"range": 5, "range_rate_std": 9, "rangeRate": 3, "amplitude": 12},
        {"Speed [km/h]": 10.8, "Power": 12},
        {"v_r_compensated": 9, "v_r": 3, "intensity": 9, "rcs": 12},
        {"doppler_bin": 9, "radial_vel_cm_s": 300, "signal_strength": 12},
        {"vx": 5, "vy": 0, "vx_comp": 9, "vy_comp": 9, "rcs": 12},
    ],
    ids=" ".join,
)
def test_a_radars_speed_and_strength_are_found_under_its_drivers_names(values):
    radar = radar_with(**values)
    np.testing.assert_allclose([radar.speeds, radar.strengths], [[3], [12]], rtol=1e-6)


def test_a_radars_other_fields_are_not_taken_for_speed_or_strength():
    radar = radar_with(r=5, velocity_std=1, doppler_idx=7, noise_db=2, vx=1)
    assert np.isnan([radar.speeds, radar.strengths]).all()


@pytest.mark.parametrize("kinds", [["f4"] * 4, ["f8", "f4", "i2", "u1"]])
@pytest.mark.parametrize("big", [False, True])
def test_a_cloud_gives_the_points_that_sensor_msgs_py_reads(kinds, big):
    point_cloud2 = pytest.importorskip(
        "sensor_msgs_py.point_cloud2", reason="it comes with a ROS installation"
    )
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import PointCloud2

    names, offsets = ["y", "x", "z", "ring"], [0, 8, 16, 22]
    formats = [(">" if big else "<") + kind for kind in kinds]
    points = np.zeros(12, {"names": names, "formats": formats, "offsets": offsets, "itemsize": 32})
    for name, values in zip(names, np.random.default_rng(0).uniform(0, 99, (4, 12)), strict=True):
        points[name] = values
    points["x"][5] = np.nan
    layout = zip(names, offsets, kinds, strict=True)
    msgtype, raw = packed(made_up.cloud(layout, 32, points.tobytes(), 4, 3, big=big))
    ours = decode("lidar/points", msgtype, raw)
    for message in (raw, encode(ours)[2]):  # the driver's, and the same cloud as we write it
        theirs = point_cloud2.read_points(deserialize_message(message, PointCloud2), ["x", "y", "z"])
        columns = [theirs[axis].ravel() for axis in "xyz"]
        np.testing.assert_array_equal(ours.points, np.column_stack(columns).astype(np.float32))
