"""The order and the age of queued messages, whatever the middleware says of their arrival."""

import time
from types import SimpleNamespace

import pytest
from rclpy.serialization import deserialize_message
from std_msgs.msg import Int32

from beam_tracking_ros.nodes.ros.subscriptions import Subscriptions

HOUR = 3600 * 10**9
TOPICS = ("drive", "radio/powers")  # two inputs with deep queues
# What each middleware gives as `received_timestamp`, from Fast DDS's.
RECEIVED = {"fast dds": lambda true: true, "cyclone": lambda _: time.time_ns(), "none": lambda _: 0}


class Middleware:
    """The part of a node that `Subscriptions` uses: real rclpy, with each message's info rewritten."""

    def __init__(self, node, received, info_in_callback, skew):
        self.node, self.received, self.info_in_callback, self.skew = node, received, info_in_callback, skew
        self.get_publishers_info_by_topic = lambda name: node.get_publishers_info_by_topic(self.resolve(name))
        self.subscriptions = {}

    def resolve(self, name):
        return f"{self.node.get_namespace()}/{name}"

    def subscribe(self, _, name, callback, profile):
        real = self.node.create_subscription(Int32, name, lambda _: None, profile, raw=True)

        def take_message(kind, raw):
            if (taken := real.handle.take_message(kind, raw)) is None:
                return None
            sent, received = taken[1]["source_timestamp"], taken[1]["received_timestamp"]
            return taken[0], {
                "source_timestamp": sent + self.skew,
                "received_timestamp": self.received(received),
            }

        def wake():
            raw, info = take_message(Int32, True)
            callback(raw, info=info if self.info_in_callback else None)

        handle = SimpleNamespace(take_message=take_message)
        self.subscriptions[name] = SimpleNamespace(handle=handle, msg_type=Int32, wake=wake, real=real)
        return self.subscriptions[name]


@pytest.mark.parametrize("skew", [0, -HOUR, HOUR])
@pytest.mark.parametrize("info_in_callback", [True, False])
@pytest.mark.parametrize("received", RECEIVED)
def test_a_backlog_keeps_its_order_and_shows_its_age(rig, received, info_in_callback, skew):
    publishers = [rig.node.create_publisher(Int32, topic, 10) for topic in TOPICS]
    middleware, batches = Middleware(rig.node, RECEIVED[received], info_in_callback, skew), []
    inputs = Subscriptions(middleware, batches.append)
    for topic in TOPICS:
        inputs.add("", topic, ("std_msgs/msg/Int32",), topic)
    rig.until(lambda: all(each.get_subscription_count() for each in publishers))
    sent = []
    for number in range(6):
        publishers[number % 2].publish(Int32(data=number))
        publishers[number % 2].wait_for_all_acked()
        sent.append(time.time_ns())
        time.sleep(0.02)
    middleware.subscriptions[TOPICS[0]].wake()

    (batch,) = batches
    order = [deserialize_message(arrival.raw, Int32).data for arrival in batch]
    arrived = dict(zip(order, (arrival.arrived for arrival in batch), strict=True))
    assert [n for n in order if n % 2] == [1, 3, 5] and [n for n in order if not n % 2] == [0, 2, 4]
    assert arrived[5] - arrived[1] > 0.02e9  # so `max_delay` sees the queue
    if not skew:
        assert [n for n in order if n] == [1, 2, 3, 4, 5] and arrived[1] <= sent[2]
