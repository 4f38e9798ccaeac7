"""The beam tracker, on live topics or on a bag.

`beamtrack run --dry-run` checks the arguments and says which processes to start. This file imports nothing
of the package, since `ros2` runs on the system's Python and the package may live in a virtual environment.
"""

import json
import subprocess
from pathlib import Path

from ament_index_python import get_package_prefix
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from launch import LaunchDescription

PACKAGE = "beam_tracking_ros"
WRONG_PYTHON = "Build with `.venv/bin/python -m colcon build`, as docs/vehicle.md describes."

# Left empty, each takes its value from `params`, else the nodes' own default.
PARAMETERS = {
    "params": "A YAML file of parameters",
    "model": "A model file; general (the default), canyon, roundabout or roadside; or none",
    "bag": "A recording to replay, or demo. Empty: listen on live topics",
    "feedback": "none, best, sweep, probe:K or adaptive (the default)",
    "radio": "How a replay measures and reports: ideal (the default), typical or slow",
    "bridge": "HOST:PORT of a radio that speaks UDP",
    "bridge_listen": "HOST:PORT that this radio sends to; by default port 7260 on loopback",
    "memory_file": "Keeps what was learnt of the site across restarts",
    "record": "A new bag for the inputs and the results",
    "overwrite": "true lets `record` replace a bag",
    "rate": "Times real time (1); 0 replays in lockstep",
    "loop": "true plays the bag again and again, as is the default with rviz",
    "paused": "true waits for the service player/resume",
    "clock": "publish sends the bag's time on /clock",
    "sync": "latest (the default), or approximate or exact for message_filters",
    "links": "A pattern such as cars/*: track a link in each such namespace",
    "store": "A fleet store to take new models from",
    "public_key": "The key file that must verify them",
    "use_sim_time": "true takes the time from /clock",
}
SWITCHES = {
    "split": "Run fusion and tracker in two processes",
    "markers": "Start the marker node, for an RViz elsewhere",
    "rviz": "Start the marker node and RViz",
}


def start_nodes(context):
    given = context.launch_configurations
    beamtrack = Path(get_package_prefix(PACKAGE), "lib", PACKAGE, "beamtrack")
    command = [str(beamtrack), "run", "--dry-run"]
    command += [f"--set={name}={given[name]}" for name in PARAMETERS if given[name]]
    command += [f"--{name}" for name in SWITCHES if given[name].lower() == "true"]
    planned = subprocess.run(command, capture_output=True, text=True)
    if planned.returncode:
        hint = f"\n{WRONG_PYTHON}" if "ModuleNotFoundError" in planned.stderr else ""
        raise RuntimeError(planned.stderr.strip() + hint)
    return [
        Node(
            executable=process["command"][0],
            arguments=process["command"][1:],
            ros_arguments=process["ros_arguments"],
            exec_name=process["name"],
            namespace=given["namespace"] or None,
            output="screen",
            on_exit=stop_all if process["essential"] else None,
        )
        for process in json.loads(planned.stdout)
    ]


def stop_all(event, context):
    return None if context.is_shutdown else Shutdown(reason=f"{event.action.name} has ended")


def generate_launch_description():
    texts = {**PARAMETERS, "namespace": "The link's namespace"}
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=text) for name, text in texts.items()
    ]
    arguments += [
        DeclareLaunchArgument(
            name, default_value="false", description=text, choices=["true", "false", "True", "False"]
        )
        for name, text in SWITCHES.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start_nodes)])
