"""Packaging for colcon and pip alike. The metadata stays here: colcon cannot read `[project]`."""

from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.install import install

PACKAGE = "beam_tracking_ros"
NODES = ["pipeline", "replay"] + [
    f"{name}_node"
    for name in ("fusion", "tracker", "marker", "lidar", "gnss", "camera", "radar", "radio", "bridge")
]

EXTRAS = {
    "ros": ["ros-jazzy-rclpy[fastrtps]", "ros-jazzy-common-interfaces"],
    "train": ["torch>=2.5", "onnx>=1.16"],
    "datasets": ["open3d>=0.18", "h5py>=3.6"],
    "sim": ["sionna-rt>=2.2,<3"],
    "fleet": ["fsspec>=2024.12", "s3fs>=2024.12", "cryptography>=41"],
    "dev": [
        "pytest",
        "pytest-timeout",
        "pytest-xdist",
        "hypothesis",
        "ruff",
        "mypy",
        "import-linter>=2.6",
        "types-PyYAML",
    ],
}
EXTRAS["all"] = sorted({requirement for extra in EXTRAS.values() for requirement in extra})


def files(pattern):
    return sorted(map(str, Path().glob(pattern)))


class Install(install):
    """`ros2 run` looks in lib/<package>. colcon puts the scripts there; a wheel gets launchers."""

    def run(self):
        super().run()
        if "bdist_wheel" in self.distribution.command_obj:
            folder = Path(self.install_data, "lib", PACKAGE)
            folder.mkdir(parents=True, exist_ok=True)
            for name in ["beamtrack", *NODES]:
                (folder / name).write_text(f'#!/bin/sh\nexec "$(dirname "$0")/../../bin/{name}" "$@"\n')
                (folder / name).chmod(0o755)


setup(
    name=PACKAGE,
    version="0.1.0",
    description="Millimetre-wave beam tracking from LIDAR, GNSS, camera, radar and past measurements",
    maintainer="Beamtrackingros maintainers",
    maintainer_email="maintainers@users.noreply.beamtrackingros.example",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={PACKAGE: ["py.typed", "**/*.yaml", "**/*.xml", "**/*.mcap", "**/*.beam"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", files("launch/*.py")),
        (f"share/{PACKAGE}/config", [*files("config/*.yaml"), f"{PACKAGE}/nodes/ros/fastdds.xml"]),
        (f"share/{PACKAGE}/rviz", files("rviz/*.rviz")),
    ],
    install_requires=[
        "numpy>=1.21",
        "scipy>=1.8",
        "opencv-python-headless>=4.5",
        "onnxruntime>=1.17",
        "rosbags>=0.11.6",
        "mcap>=1.2.1",
        "pydantic>=2.5",
        "typer>=0.15.4",
        "rich>=13",
        "pymap3d>=3.0.1",  # before it, importing it makes every NumPy warning an error
        "matplotlib>=3.5",
        "PyYAML>=5.4",
        "pykdtree>=1.3.10",
        "pillow>=9",
        "zstandard",
        "lz4",
    ],
    extras_require={**EXTRAS, "test": ["pytest"]},  # colcon picks its test runner by this
    entry_points={
        "console_scripts": [
            f"beamtrack = {PACKAGE}.cli.main:main",
            *(f"{name} = {PACKAGE}.nodes.process.main:main" for name in NODES),
        ]
    },
    cmdclass={"install": Install},
    zip_safe=False,
)
