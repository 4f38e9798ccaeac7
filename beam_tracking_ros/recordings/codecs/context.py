"""The messages that describe a recording rather than measure: site, drive number and transforms."""

import json
import math
import re
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_YAML_BYTES
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.recordings.codecs.cdr import build, frame_of, header, serialize
from beam_tracking_ros.recordings.codecs.geometry import quaternion_of, vector, xyz_of
from beam_tracking_ros.recordings.topics import INT32_TYPE, STRING_TYPE, TRANSFORMS_TYPE
from beam_tracking_ros.sensing.readings import DriveNumber, StaticTransforms, Transform
from beam_tracking_ros.sensing.site import Site

# The frames of REP 105 and their usual variants, with or without a robot's prefix.
_WORLD = r"(.*[/_])?(earth|utm|world|map|odom)(_\w+)?"
_LOCALISATION = re.compile(rf"({_WORLD}|site) ({_WORLD}|(.*[/_])?base_(link|footprint))")


def decode_site(message: Any) -> Site:
    check_limit("characters of JSON", len(message.data), MAX_YAML_BYTES)
    try:
        values = json.loads(message.data, parse_int=lambda digits: int(np.int64(digits)))
    except (ValueError, RecursionError, OverflowError) as error:
        raise InputError(f"the text is not JSON of a site ({error})") from None
    return validated(Site, values, "")


def encode_site(site: Site) -> bytes:
    return serialize(build(STRING_TYPE, site.model_dump_json(exclude_none=True)))


def decode_drive(message: Any) -> DriveNumber:
    return DriveNumber(message.data)


def encode_drive(drive: DriveNumber) -> bytes:
    if not -(2**31) <= drive.number < 2**31:
        raise InputError(f"drive number {drive.number} does not fit an Int32")
    return serialize(build(INT32_TYPE, int(drive.number)))


def decode_transforms(message: Any) -> StaticTransforms:
    transforms = []
    for stamped in message.transforms:
        xyz, quaternion = xyz_of(stamped.transform.translation), quaternion_of(stamped.transform.rotation)
        # As in tf2, one broken transform does not spoil the others; its frame stays unknown.
        if math.isfinite(math.hypot(*xyz)) and 1e-6 < math.hypot(*quaternion) < 1e6:
            transforms.append(
                Transform(frame_of(stamped), stamped.child_frame_id.lstrip("/"), xyz, quaternion)
            )
    return StaticTransforms(tuple(transforms))


def decode_mounts(message: Any) -> StaticTransforms:
    """What /tf says of mounts. It also says where the vehicle is, which GNSS and the heading decide here."""
    transforms = decode_transforms(message).transforms
    return StaticTransforms(
        tuple(each for each in transforms if not _LOCALISATION.fullmatch(f"{each.parent} {each.child}"))
    )


def encode_transforms(static: StaticTransforms) -> bytes:
    transforms = [
        build(
            "geometry_msgs/msg/TransformStamped",
            header(0, pose.parent),
            pose.child,
            build("geometry_msgs/msg/Transform", vector(pose.xyz), vector(pose.quaternion, "Quaternion")),
        )
        for pose in static.transforms
    ]
    return serialize(build(TRANSFORMS_TYPE, transforms))
