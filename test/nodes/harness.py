"""Runs the nodes as users do, in processes of their own, and talks to them with ordinary typed messages."""

import array
import itertools
import os
import signal
import struct
import subprocess
import sys
import time
from fnmatch import fnmatchcase

import numpy as np
import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from rosbags.rosbag2 import Reader
from sensor_msgs.msg import Image, NavSatFix, PointCloud2, PointField
from std_msgs.msg import Int32, String

from beam_tracking_ros.nodes.process.graph import plan
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.sensing.readings import Cloud, Fix

PATIENCE = 60.0
GREETINGS, GREETING_SECONDS = 20, 0.1  # before looking whether the node is still there
BEAMTRACK = [sys.executable, "-m", "beam_tracking_ros.cli.main"]
EXECUTABLE = [sys.executable, "-m", "beam_tracking_ros.nodes.process.main"]
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_numbers = itertools.count()


def new_namespace():
    return f"test_{os.getpid()}_{next(_numbers)}"


def beamtrack(*arguments):
    return subprocess.run([*BEAMTRACK, *map(str, arguments)], capture_output=True, text=True, timeout=250)


def parameters_of(ros_arguments):
    """What a node makes of them. ROS reads each value as YAML."""
    rules = (rule.split(":=", 1) for flag, rule in itertools.pairwise(ros_arguments) if flag == "-p")
    return parameters_from({name: yaml.safe_load(value) for name, value in rules})


def replay(bag, recording, *options):
    place = ("--bag", bag, "--record", recording, "--namespace", new_namespace())
    result = beamtrack("run", *place, "--set", "delay=0", *options)
    assert result.returncode == 0, result.stderr
    return result


def recorded(bag, topic, kind):
    """Read with rosbags and rclpy, not with our own codecs."""
    with Reader(bag) as reader:
        messages = reader.messages()
        return [deserialize_message(bytes(raw), kind) for each, _, raw in messages if each.topic == topic]


def stamp_of(message):
    return Time.from_msg(message.header.stamp).nanoseconds


def rows_of(cloud):
    """Each point as a dict, going by the message's own fields."""
    codes = {PointField.FLOAT32: "<f", PointField.INT32: "<i"}
    return [
        {f.name: struct.unpack_from(codes[f.datatype], cloud.data, start + f.offset)[0] for f in cloud.fields}
        for start in range(0, len(cloud.data), cloud.point_step)
    ]


def ranked(forecast, horizon=0):
    return [row["beam"] for row in rows_of(forecast) if row["horizon"] == horizon]


def probes_of(forecast):
    return sorted(row["beam"] for row in rows_of(forecast) if row["probe"])


def powers_of(report):
    return np.frombuffer(report.data, "<f4")


def as_message(reading):
    """The topic and the rclpy message that a driver would publish."""
    if isinstance(reading, Fix):
        position = {
            "latitude": reading.latitude,
            "longitude": reading.longitude,
            "altitude": reading.altitude,
        }
        topic, message = "gnss/fix", NavSatFix(**position)
    elif isinstance(reading, Cloud):
        fields = [
            PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1)
            for i, name in enumerate("xyz")
        ]
        data = array.array("B", reading.points.astype("<f4").tobytes())
        shape = {"height": 1, "width": len(reading.points), "point_step": 12, "row_step": len(data)}
        topic, message = "lidar/points", PointCloud2(fields=fields, data=data, **shape)
        message.header.frame_id = reading.frame_id
    else:
        size, data = len(reading.powers), array.array("B", reading.powers.astype("<f4").tobytes())
        topic, message = "radio/powers", Image(height=1, width=size, encoding="32FC1", step=4 * size)
        message.data = data
    message.header.stamp = Time(nanoseconds=reading.stamp).to_msg()
    return topic, message


class Rig:
    """The drivers and the radio of one test, in a namespace of its own."""

    def __init__(self, folder):
        self.namespace = new_namespace()
        self.node = rclpy.create_node("rig", namespace=self.namespace, start_parameter_services=False)
        self.executor = rclpy.executors.SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.processes, self.publishers = [], {}
        self._log = folder / "nodes.log"
        self._statuses = {}
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)

    @property
    def log(self):
        return self._log.read_text()

    def start(self, split=False, markers=False, **parameters):
        for process in plan(parameters, self.namespace, split, markers):
            self.spawn([*process.command, "--ros-args", *process.ros_arguments])

    def start_executable(self, name, **parameters):
        arguments = [word for key, value in parameters.items() for word in ("-p", f"{key}:={value}")]
        return self.spawn([*EXECUTABLE, name, "--ros-args", "-r", f"__ns:=/{self.namespace}", *arguments])

    def spawn(self, command):
        def restore_ctrl_c():  # a shell ignores it in background jobs, and children inherit that
            signal.signal(signal.SIGINT, signal.default_int_handler)

        with self._log.open("a") as log:
            self.processes.append(
                subprocess.Popen(command, stdout=log, stderr=log, preexec_fn=restore_ctrl_c)
            )
        return self.processes[-1]

    def close(self):
        for process in self.processes:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        for process in self.processes:
            process.wait(PATIENCE)
        self.executor.shutdown()
        self.node.destroy_node()

    def until(self, condition, meanwhile=lambda: None):
        """Spin until `condition` gives something true, and give that."""
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, f"waited in vain\n{self.log}\n{self._statuses}"
            assert "Traceback" not in self.log, self.log
            meanwhile()
            self._spin(0.02, condition)
        return result

    def _spin(self, seconds, condition):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not condition():
            self.executor.spin_once(left)

    def meet(self):
        """Wait until each node in sight has matched our publishers, subscriptions and clients.

        Our own counts tell only that we have matched it, and what it sends before it has matched us is lost.
        DDS announces endpoints in order, so a node that answers a new client knows all the earlier ones.
        """
        met = set()

        def strangers():
            names = {name for name, _ in self.node.get_service_names_and_types()} - met
            return [name for name in names if fnmatchcase(name, f"/{self.namespace}/*/get_parameters")]

        self.until(lambda: not strangers(), lambda: met.update(filter(self._answers, strangers())))

    def _answers(self, service):
        client, calls = self.node.create_client(GetParameters, service), []

        def answered():
            return any(call.done() for call in calls)

        while len(calls) < GREETINGS and not answered():
            calls.append(client.call_async(GetParameters.Request()))
            self._spin(GREETING_SECONDS, answered)
        self.node.destroy_client(client)
        return answered()

    def call(self, kind, service, **request):
        """A service's answer to one request."""
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        self.meet()
        return self.until(client.call_async(kind.Request(**request)).result)

    def listen(self, topic, kind=PointCloud2, matched=True):
        heard = []
        subscription = self.node.create_subscription(kind, topic, heard.append, 500)
        self.until(lambda: not matched or subscription.get_publisher_count())
        self.meet()
        return heard

    def advertise(self, topic, kind, qos=100):
        """Replaces an earlier publisher, and waits until the nodes listen."""
        if topic in self.publishers:
            self.node.destroy_publisher(self.publishers[topic])
        self.publishers[topic] = publisher = self.node.create_publisher(kind, topic, qos)
        self.until(publisher.get_subscription_count)
        self.meet()
        return publisher

    def announce(self, site):
        self.advertise("site", String, LATCHED).publish(String(data=site.model_dump_json(exclude_none=True)))

    def send(self, *readings, link=""):
        messages = list(map(as_message, readings))
        for topic, message in messages:  # first, or the wait would make one sensor seem on another clock
            if link + topic not in self.publishers:
                self.advertise(link + topic, type(message))
        for topic, message in messages:
            self.publishers[link + topic].publish(message)

    def status(self, name):
        """A node's latest diagnostics, as its values with "message" and "level"."""
        return self._statuses.get(f"/{self.namespace}/{name}", {"message": ""})

    def _on_diagnostics(self, diagnostics):
        for status in diagnostics.status:
            values = {pair.key: pair.value for pair in status.values}
            self._statuses[status.name] = values | {"message": status.message, "level": status.level}


def recorded_beams(bag):
    return [message.data for message in recorded(bag, "/beam", Int32)]
