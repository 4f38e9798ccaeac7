"""Packaging for colcon and pip alike. The metadata stays here: colcon cannot read `[project]`."""

from glob import glob

from setuptools import find_packages, setup

PACKAGE = "beam_tracking_ros"

EXTRAS = {
    "ros": ["ros-jazzy-rclpy[fastrtps]", "ros-jazzy-common-interfaces"],
    "train": ["torch>=2.5", "onnx>=1.16"],
    "datasets": ["open3d>=0.18", "h5py>=3.6"],
    "sim": ["sionna-rt>=2.2,<3"],
    "fleet": ["fsspec>=2024.12", "s3fs>=2024.12", "cryptography>=41"],
    "dev": ["pytest", "pytest-timeout", "hypothesis", "ruff", "mypy", "import-linter", "types-PyYAML"],
}
EXTRAS["all"] = sorted({requirement for extra in EXTRAS.values() for requirement in extra})

setup(
    name=PACKAGE,
    version="0.1.0",
    description="Millimetre-wave beam tracking from LIDAR, GNSS, camera, radar and past measurements",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={PACKAGE: ["py.typed", "**/*.yaml", "**/*.xml", "**/*.mcap", "**/*.beam"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.py")),
    ],
    install_requires=[
        "numpy>=1.21",
        "scipy>=1.8",
        "opencv-python-headless>=4.5",
        "onnxruntime>=1.17",
        "rosbags>=0.11",
        "mcap>=1.2",
        "pydantic>=2.5",
        "typer>=0.12",
        "rich>=13",
        "pymap3d>=3",
        "matplotlib>=3.5",
        "PyYAML>=5.4",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["beamtrack = beam_tracking_ros.cli.main:main"]},
)
