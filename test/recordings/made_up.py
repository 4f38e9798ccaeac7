"""Messages and bags as other people's software writes them, made without our codecs."""

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.readings import DriveNumber, Stamped
from beam_tracking_ros.sensing.site import Site

STORE = get_typestore(Stores.ROS2_HUMBLE)
DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}
SECOND = 10**9


def new(msgtype, *values):
    return STORE.types[msgtype.replace("/", "/msg/")](*values)


def header(stamp=SECOND, frame="/sensor"):
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp, SECOND)), frame)


def packed(message, little_endian=True):
    """The type and the CDR bytes."""
    msgtype = message.__msgtype__
    return msgtype, bytes(STORE.serialize_cdr(message, msgtype, little_endian=little_endian))


def octets(data):
    return np.frombuffer(bytes(data), np.uint8)


def cloud(fields, step, data, width, height=1, row_step=None, big=False, stamp=SECOND):
    """`fields` are (name, offset, NumPy type)."""
    fields = [
        new("sensor_msgs/PointField", name, offset, DATATYPES[kind], 1) for name, offset, kind in fields
    ]
    row_step = width * step if row_step is None else row_step
    return new(
        "sensor_msgs/PointCloud2",
        header(stamp),
        height,
        width,
        fields,
        big,
        step,
        row_step,
        octets(data),
        True,
    )


def xyz_cloud(points=((1, 2, 3),), stamp=SECOND):
    fields = [("x", 0, "f4"), ("y", 4, "f4"), ("z", 8, "f4")]
    return cloud(fields, 12, np.array(points, "<f4").tobytes(), len(points), stamp=stamp)


def image(array, encoding, padding=0, size=None):
    height, width = size or array.shape[:2]
    rows = [row.tobytes() + b"\xee" * padding for row in array]
    big = int(array.dtype.byteorder == ">")
    return new(
        "sensor_msgs/Image", header(), height, width, encoding, big, len(rows[0]), octets(b"".join(rows))
    )


def fix(latitude=48.0, longitude=11.0, altitude=500.0, status=0, stamp=SECOND):
    status = new("sensor_msgs/NavSatStatus", status, 1)
    return new("sensor_msgs/NavSatFix", header(stamp), status, latitude, longitude, altitude, np.zeros(9), 0)


def write_bag(path, messages, storage="mcap", compression="none"):
    """`messages` are (topic, message, recorded time)."""
    writer = Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()])
    writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for topic, message, time in messages:
            msgtype, raw = packed(message)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, msgtype, typestore=STORE)
            writer.write(connections[topic], time, raw)
    return path


def drives_of(path):
    """{number: {"site": Site, sensor: [readings]}} of a converted bag."""
    drives = {}
    with Bag(path) as bag:
        for reading, _ in bag.readings():
            if isinstance(reading, Site):
                site = reading
            elif isinstance(reading, DriveNumber):
                assert reading.number not in drives
                drive = drives[reading.number] = {"site": site}
            elif isinstance(reading, Stamped):
                drive.setdefault(reading.sensor, []).append(reading)
        assert not bag.skipped
    return drives


def write_pcd(path, points):
    head = (
        "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
        f"WIDTH {len(points)}\nHEIGHT 1\nPOINTS {len(points)}\nDATA binary\n"
    )
    path.write_bytes(head.encode() + np.array(points, "<f4").tobytes())
    return path


def write_ply(path, points):
    """As DeepSense's scenarios 31 to 34 have them."""
    head = (
        f"ply\nformat ascii 1.0\nelement vertex {len(points)}\nproperty double x\nproperty double y\n"
        "property double z\nproperty ushort intensity\nend_header\n"
    )
    path.write_text(head + "".join(f"{x} {y} {z} 7\n" for x, y, z in points))
    return path
