"""Fixes and headings."""

import math
from typing import Any

import numpy as np

from beam_tracking_ros.recordings.codecs.cdr import build, frame_of, header, serialize, stamp_of
from beam_tracking_ros.recordings.codecs.geometry import quaternion_of, vector, yaw_of, yaw_rotation
from beam_tracking_ros.recordings.topics import FIX_TYPE, IMU_TYPE
from beam_tracking_ros.sensing.readings import BaseStationFix, Fix, Heading

_NO_FIX, _FIX, _GPS_SERVICE = -1, 0, 1
_NOT_PROVIDED = -1.0  # in the first element of an Imu's covariance
_CREEPING = 0.05  # m/s; the sign of a lower speed is noise


def decode_fix(message: Any) -> Fix:
    latitude, longitude = message.latitude, message.longitude
    on_earth = abs(latitude) <= 90 and -180 <= longitude <= 360 and (latitude, longitude) != (0, 0)
    # Status -2 is the default of a publisher that never sets it, so only -1 says that there is no fix.
    if message.status.status == _NO_FIX or not on_earth:
        latitude = longitude = math.nan
    altitude = message.altitude if math.isfinite(message.altitude) else math.nan
    longitude = longitude - 360 if longitude > 180 else longitude
    return Fix(stamp_of(message), latitude, longitude, altitude, frame_of(message))


def decode_base_station(message: Any) -> BaseStationFix:
    fix = decode_fix(message)
    return BaseStationFix(fix.latitude, fix.longitude, fix.altitude)


def _unless_level(rotation: Any) -> tuple[float, float, float, float] | None:
    return quaternion_of(rotation) if rotation.x or rotation.y else None


def decode_imu(message: Any) -> Heading:
    if message.orientation_covariance[0] == _NOT_PROVIDED:
        return Heading(stamp_of(message), math.nan, frame_of(message))
    rotation = message.orientation
    return Heading(stamp_of(message), yaw_of(rotation), frame_of(message), _unless_level(rotation))


def decode_odometry(message: Any) -> Heading:
    rotation, frame_id = message.pose.pose.orientation, message.child_frame_id.lstrip("/")
    speed = message.twist.twist.linear.x
    return Heading(
        stamp_of(message),
        yaw_of(rotation),
        frame_id,
        _unless_level(rotation),
        odometry=True,
        arbitrary_zero="odom" in frame_of(message),  # by REP 105, only a map frame is tied to east
        speed=speed if "base" in frame_id and abs(speed) > _CREEPING else math.nan,
    )


def encode_fix(fix: Fix) -> bytes:
    status = _FIX if math.isfinite(fix.latitude) else _NO_FIX
    return serialize(
        build(
            FIX_TYPE,
            header=header(fix.stamp, fix.frame_id),
            status=build("sensor_msgs/msg/NavSatStatus", status, _GPS_SERVICE),
            latitude=fix.latitude,
            longitude=fix.longitude,
            altitude=fix.altitude,
            position_covariance=np.zeros(9),
            position_covariance_type=0,
        )
    )


def encode_base_station(fix: BaseStationFix) -> bytes:
    return encode_fix(Fix(0, fix.latitude, fix.longitude, fix.altitude, "site"))


def encode_heading(heading: Heading) -> bytes:
    known = math.isfinite(heading.yaw)
    absent = np.array([_NOT_PROVIDED, *[0.0] * 8])
    return serialize(
        build(
            IMU_TYPE,
            header=header(heading.stamp, heading.frame_id),
            orientation=vector(heading.quaternion, "Quaternion") if known else yaw_rotation(0.0),
            orientation_covariance=np.zeros(9) if known else absent,
            angular_velocity=vector(),
            angular_velocity_covariance=absent,
            linear_acceleration=vector(),
            linear_acceleration_covariance=absent,
        )
    )
