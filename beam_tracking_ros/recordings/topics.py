"""The input topics: their relative names and the message types that each accepts."""

LIDAR = "lidar/points"
GNSS = "gnss/fix"
BASE_STATION = "base_station/fix"
IMU = "imu"
ODOMETRY = "odom"
OBJECTS = "objects"
CAMERA = "camera/image"
CAMERA_COMPRESSED = "camera/image/compressed"
CAMERA_INFO = "camera/camera_info"
DETECTIONS = "camera/detections"
RADAR_CUBE = "radar/cube"
RADAR_POINTS = "radar/points"
POWERS = "radio/powers"
TRUE_POWERS = "radio/true_powers"  # a simulation's, without noise: for scoring, and never an input
PRIOR = "beam_prior"
DRIVE = "drive"
SITE = "site"
VOXELS = "fusion/voxels"
COORDINATES = "fusion/coordinates"
TF_STATIC = "tf_static"
TF = "tf"  # ROS 1's tf, and some drivers, repeat fixed mounts here

POINT_CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"
LASER_SCAN_TYPE = "sensor_msgs/msg/LaserScan"
FIX_TYPE = "sensor_msgs/msg/NavSatFix"
IMU_TYPE = "sensor_msgs/msg/Imu"
ODOMETRY_TYPE = "nav_msgs/msg/Odometry"
MARKERS_TYPE = "visualization_msgs/msg/MarkerArray"
IMAGE_TYPE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE_TYPE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
DETECTIONS_TYPE = "vision_msgs/msg/Detection2DArray"
INT32_TYPE = "std_msgs/msg/Int32"
STRING_TYPE = "std_msgs/msg/String"
TRANSFORMS_TYPE = "tf2_msgs/msg/TFMessage"

# The type that we write comes first.
INPUT_TOPICS: dict[str, tuple[str, ...]] = {
    LIDAR: (POINT_CLOUD_TYPE, LASER_SCAN_TYPE),
    GNSS: (FIX_TYPE,),
    BASE_STATION: (FIX_TYPE,),
    IMU: (IMU_TYPE,),
    ODOMETRY: (ODOMETRY_TYPE,),
    OBJECTS: (MARKERS_TYPE,),
    CAMERA: (IMAGE_TYPE,),
    CAMERA_COMPRESSED: (COMPRESSED_IMAGE_TYPE,),
    CAMERA_INFO: (CAMERA_INFO_TYPE,),
    DETECTIONS: (DETECTIONS_TYPE,),
    RADAR_CUBE: (IMAGE_TYPE,),
    RADAR_POINTS: (POINT_CLOUD_TYPE,),
    POWERS: (IMAGE_TYPE,),
    PRIOR: (IMAGE_TYPE,),
    DRIVE: (INT32_TYPE,),
    SITE: (STRING_TYPE,),
    VOXELS: (IMAGE_TYPE,),
    COORDINATES: (IMAGE_TYPE,),
    TF_STATIC: (TRANSFORMS_TYPE,),
    TF: (TRANSFORMS_TYPE,),
}

# These describe the site, the rig or the drive. The other inputs are measurements, with stamps.
CONTEXT_TOPICS = (BASE_STATION, DRIVE, SITE, TF_STATIC, TF)
# These pass beside the frames, so they neither begin one nor are matched to one.
UNFRAMED_TOPICS = (CAMERA_INFO, DETECTIONS, PRIOR)
# Published once and kept for late subscribers.
LATCHED_TOPICS = (SITE, TF_STATIC)


def is_named(topic: str, name: str) -> bool:
    """Whether `topic` is the relative `name` in some namespace."""
    return f"/{topic}".endswith(f"/{name}")


def is_output(topic: str) -> bool:
    """Whether our own nodes publish `topic`, in some namespace."""
    return "/fusion/" in f"/{topic}" or any(
        is_named(topic, name) for name in ("beam", "beam_forecast", "markers")
    )
