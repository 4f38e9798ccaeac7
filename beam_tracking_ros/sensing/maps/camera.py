"""The camera's steps: low-light enhancement, and segmentation of vehicles against a fixed camera's backdrops.

Pictures here are (3, rows, columns) uint8, blue first. OpenCV and Pillow load at the first one.
"""

import io
import struct

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_IMAGE_PIXELS

PNG_MAGIC = b"\x89PNG"
TARGET_BRIGHTNESS = 0.5
DARKEST = 6.0  # grey levels; sensor noise, which must not be lifted to full brightness
MAX_BACKDROPS = 4
OTHER_LIGHTING = 14  # grey levels between typical pixels, at which two pictures need different backdrops
MIN_PICTURES = 8  # with fewer, a vehicle would pass for scenery
STEADY_SHARE = 0.35  # of the pictures, in which a pixel must show the scenery
LEAST_CHANGE = 22  # grey levels
SCENERY_SHIFT = 2  # scenery is dimmed to a quarter, not erased: a missed vehicle can still be seen
_LEVELS = np.arange(256, dtype=np.float32)


def eight_bits(image: np.ndarray) -> np.ndarray:
    """The top 8 of the bits in use. Cameras put 10, 12 or 14 bits into 16, and no message says how many."""
    used = int(image.max()).bit_length()
    return (image >> max(used + used % 2 - 8, 0)).astype(np.uint8)


def packed_size(data: bytes) -> tuple[int, int]:
    """The width and height that a JPEG or PNG declares, checked against the limit without unpacking it."""
    from PIL import Image, JpegImagePlugin, PngImagePlugin

    opener = PngImagePlugin.PngImageFile if data.startswith(PNG_MAGIC) else JpegImagePlugin.JpegImageFile
    try:
        width, height = opener(io.BytesIO(data)).size
    except Image.DecompressionBombError:
        raise InputError(f"the picture is over the limit of {MAX_IMAGE_PIXELS:,} pixels") from None
    except (SyntaxError, OSError, ValueError, struct.error):
        raise InputError("the picture is damaged, or is neither JPEG nor PNG") from None
    check_limit("image pixels", width * height, MAX_IMAGE_PIXELS)
    return width, height


def size_of(image: np.ndarray | bytes) -> tuple[int, int]:
    """The width and height of a `Picture.image`."""
    return packed_size(image) if isinstance(image, bytes) else (image.shape[1], image.shape[0])


def shrunk(image: np.ndarray | bytes, rows: int, columns: int) -> np.ndarray:
    """(rows, columns, 3) from `Picture.image`. A JPEG is unpacked no larger than needed."""
    import cv2

    if isinstance(image, np.ndarray):
        return cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    damaged = InputError("the picture is damaged: check the camera's driver")
    if image.startswith(PNG_MAGIC):  # Pillow would clip one of 16 bits to white
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        unpacked = cv2.imdecode(np.frombuffer(image, np.uint8), flags)
        if unpacked is None:
            raise damaged
        return shrunk(eight_bits(unpacked), rows, columns)
    from PIL import Image

    try:
        with Image.open(io.BytesIO(image), formats=("JPEG",)) as packed:
            packed.draft("RGB", (columns, rows))
            return shrunk(np.asarray(packed.convert("RGB")), rows, columns)[..., ::-1]
    except (OSError, SyntaxError, ValueError):
        raise damaged from None


def enhanced(image: np.ndarray) -> np.ndarray:
    """A picture from (rows, columns, 3). A gamma curve lifts a dark one to mid-grey, and keeps its hues."""
    channels = np.ascontiguousarray(image.transpose(2, 0, 1))
    brightness = channels.max(axis=0)
    mean = np.clip(brightness.mean() / 255, 0.01, TARGET_BRIGHTNESS)
    gamma = np.log(TARGET_BRIGHTNESS) / np.log(mean)
    gains = (np.maximum(_LEVELS, DARKEST) / 255) ** np.float32(gamma - 1)
    return (channels * gains.take(brightness) + np.float32(0.5)).astype(np.uint8)


def learn_backdrops(pictures: np.ndarray) -> np.ndarray:
    """(lightings, 4, rows, columns): the empty scene under each lighting, and how far a pixel may stray."""
    backdrops: list[list[np.ndarray]] = []
    samples, left = _sampled(pictures), np.arange(len(pictures))
    alike = np.array([_distances(samples, sample) < OTHER_LIGHTING for sample in samples])
    while len(backdrops) < MAX_BACKDROPS and len(left) >= MIN_PICTURES:
        groups = alike[np.ix_(left, left)]
        group = groups[groups.sum(axis=1).argmax()]
        if group.sum() < MIN_PICTURES:
            break
        scene = _steadiest(pictures[left[group]])
        strays = np.quantile([_change(each, scene) for each in pictures[left[group]]], STEADY_SHARE, axis=0)
        backdrops.append([*scene, np.minimum(LEAST_CHANGE + strays, 255)])
        left = left[~group]
    return np.array(backdrops, np.uint8).reshape(-1, 4, *pictures.shape[2:])


def vehicle_mask(picture: np.ndarray, backdrops: np.ndarray) -> np.ndarray | None:
    """(rows, columns) bool: what is not scenery. None under a lighting that no backdrop shows."""
    import cv2

    distances = _distances(_sampled(backdrops[:, :3]), _sampled(picture))
    if not len(distances) or distances.min() > 2 * OTHER_LIGHTING:
        return None
    backdrop = backdrops[distances.argmin()]
    changed = (_change(picture, backdrop[:3]) > backdrop[3]).view(np.uint8)
    # Vehicles are wider than specks of noise. Closing then fills panels that match the scenery behind them.
    side = 2 * (picture.shape[2] // 128) + 1
    changed = cv2.morphologyEx(changed, cv2.MORPH_OPEN, np.ones((1, side), np.uint8))
    return cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((side, side + 2), np.uint8)) > 0


def segmented(picture: np.ndarray, backdrops: np.ndarray) -> np.ndarray:
    mask = vehicle_mask(picture, backdrops)
    return picture if mask is None else picture >> (~mask).view(np.uint8) * np.uint8(SCENERY_SHIFT)


def _steadiest(pictures: np.ndarray) -> np.ndarray:
    """Each pixel's most common level. A slow vehicle may cover a pixel most of the time, but never evenly."""
    levels, count = np.sort(pictures, axis=0, kind="stable"), int(STEADY_SHARE * len(pictures))
    start = (levels[count:] - levels[:-count]).argmin(axis=0)
    return np.take_along_axis(levels, start[None] + count // 2, axis=0)[0]


def _sampled(pictures: np.ndarray) -> np.ndarray:
    """(..., samples) int16: enough pixels to judge the lighting by."""
    rows, columns = pictures.shape[-2:]
    grid = pictures[..., :: max(rows // 8, 1), :: max(columns // 16, 1)]
    return grid.reshape(*pictures.shape[:-3], np.prod(grid.shape[-3:])).astype(np.int16)


def _distances(samples: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The upper quartile of the differences, which passing vehicles hardly move."""
    quartile = 3 * len(sample) // 4
    return np.partition(np.abs(samples - sample), quartile, axis=1)[:, quartile]


def _change(picture: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """(rows, columns) grey levels from the scene, once the exposures are matched."""
    ratios = (_sampled(picture) + 1) / (_sampled(scene) + 1)
    exposure = np.partition(ratios, len(ratios) // 2)[len(ratios) // 2]
    return np.abs(picture - np.float32(exposure) * scene.astype(np.float32)).max(axis=0)
