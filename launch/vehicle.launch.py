"""The tracker with the sensors on the vehicle. It takes every argument of tracker.launch.py."""

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.substitutions import PathJoinSubstitution
from launch_ros.substitutions import FindPackageShare

from launch import LaunchDescription


def generate_launch_description():
    share = FindPackageShare("beam_tracking_ros")
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "params",
                default_value=PathJoinSubstitution([share, "config", "vehicle.yaml"]),
                description="Your copy of config/vehicle.yaml",
            ),
            IncludeLaunchDescription(PathJoinSubstitution([share, "launch", "tracker.launch.py"])),
        ]
    )
