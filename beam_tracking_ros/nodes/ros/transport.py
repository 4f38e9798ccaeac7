"""Process settings that make large messages fast. Whatever the user has set stays as it is."""

import ctypes
import os
import shutil
import sys
from importlib.metadata import distributions
from pathlib import Path

PROFILE = Path(__file__).with_name("fastdds.xml")
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILES_IN_FOLDER = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
_KILTED_RCLPY = 9  # its major version
_ROOM_NEEDED = 512 * 2**20  # a segment for each process; a container's /dev/shm holds 64 MB by default
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_process() -> None:
    """Call it before NumPy is imported and before rclpy starts."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")  # idle BLAS threads spin, and take the core that DDS needs
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # else it opens every installed package
    if sys.platform != "linux":
        return
    if _may_use_our_profile():
        os.environ[profile_variable()] = str(PROFILE)
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt and not {"MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"} & os.environ.keys():
        # Else each cloud's buffer is mapped afresh, and its page faults cost more than the transport.
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


def profile_variable() -> str:
    """Up to Jazzy only the first is read. Kilted wants the second, and warns whenever the first is set."""
    versions = [int(each.version.partition(".")[0]) for each in distributions(name="rclpy")]
    return PROFILE_VARIABLES[versions[:1] >= [_KILTED_RCLPY]]


def _may_use_our_profile() -> bool:
    chosen = any(os.environ.get(name) for name in (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"))
    if chosen or any(Path(name).exists() for name in _PROFILES_IN_FOLDER):
        return False
    return Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free >= _ROOM_NEEDED


def local_environment() -> dict[str, str]:
    """The environment for a graph that must not be seen from other machines."""
    outward = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI", *PROFILE_VARIABLES)
    environment = {name: value for name, value in os.environ.items() if name not in outward}
    environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    environment.setdefault("ROS_DOMAIN_ID", str(1 + os.getpid() % 100))
    if environment.get("ROS_DISTRO") == "humble":  # it predates the discovery range
        environment["ROS_LOCALHOST_ONLY"] = "1"
    return environment
