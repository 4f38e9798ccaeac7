"""The tracker at a base station whose sensors watch many vehicles. It takes tracker.launch.py's arguments."""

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
                default_value=PathJoinSubstitution([share, "config", "roadside.yaml"]),
                description="Your copy of config/roadside.yaml",
            ),
            IncludeLaunchDescription(PathJoinSubstitution([share, "launch", "tracker.launch.py"])),
        ]
    )
