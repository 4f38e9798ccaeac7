"""Fixes and headings."""

import math
from typing import Any

import numpy as np

from beam_tracking_ros.recordings.codecs.cdr import build, frame_of, header, serialize, stamp_of
from beam_tracking_ros.recordings.codecs.geometry import vector, yaw_of, yaw_rotation
from beam_tracking_ros.recordings.topics import FIX_TYPE, IMU_TYPE
from beam_tracking_ros.sensing.readings import BaseStationFix, Fix, Heading

_NO_FIX, _FIX, _GPS_SERVICE = -1, 0, 1
_NOT_PROVIDED = -1.0  # in the first element of an Imu's covariance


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


def decode_imu(message: Any) -> Heading:
    provided = message.orientation_covariance[0] != _NOT_PROVIDED
    return Heading(stamp_of(message), yaw_of(message.orientation) if provided else math.nan)


def decode_odometry(message: Any) -> Heading:
    return Heading(stamp_of(message), yaw_of(message.pose.pose.orientation))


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
            header=header(heading.stamp, "base_link"),
            orientation=yaw_rotation(heading.yaw if known else 0.0),
            orientation_covariance=np.zeros(9) if known else absent,
            angular_velocity=vector(),
            angular_velocity_covariance=absent,
            linear_acceleration=vector(),
            linear_acceleration_covariance=absent,
        )
    )
