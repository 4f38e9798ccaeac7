"""Runs a graph's processes without `ros2 launch`, and leaves none of them behind."""

import ctypes
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from beam_tracking_ros.nodes.process.graph import Process

GRACE = 15.0  # s for a process to finish its recording and leave
_PR_SET_PDEATHSIG = 1


def run_processes(processes: Sequence[Process], environment: Mapping[str, str] | None = None) -> int:
    """Until the first essential one ends, or an exception comes. Gives the first failure's status, or 0."""
    running: list[subprocess.Popen[bytes]] = []
    ended: queue.SimpleQueue[int] = queue.SimpleQueue()
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    # Even if we are killed outright, the nodes are told to stop.
    follow_us = (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)) if prctl else None
    try:
        for process in processes:
            command = [*process.command, "--ros-args", *process.ros_arguments]
            # In a session of its own, a process does not get the terminal's Ctrl-C ahead of its turn.
            running.append(
                subprocess.Popen(command, env=environment, preexec_fn=follow_us, start_new_session=True)
            )
        for process, child in zip(processes, running, strict=True):
            if process.essential:
                threading.Thread(target=lambda child=child: ended.put(child.wait()), daemon=True).start()
        status = ended.get()
    finally:
        statuses = [_stop(child) for child in reversed(running)]  # the sources first, the recorder last
    failure = next((each for each in (status, *statuses) if each not in (0, -signal.SIGTERM)), status)
    return 128 - failure if failure < 0 else failure


def _stop(child: "subprocess.Popen[bytes]") -> int:
    child.terminate()
    while True:
        with suppress(KeyboardInterrupt):  # a second Ctrl-C must not cut a recording short
            try:
                return child.wait(GRACE)
            except subprocess.TimeoutExpired:
                child.kill()
