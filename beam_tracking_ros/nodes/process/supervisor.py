"""Runs a graph's processes without `ros2 launch`, and leaves none of them behind."""

import ctypes
import logging
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from beam_tracking_ros.nodes.process.graph import Process

logger = logging.getLogger(__name__)

GRACE = 60.0  # s for a process to finish its recording and leave
_PR_SET_PDEATHSIG = 1


def run_processes(processes: Sequence[Process], environment: Mapping[str, str] | None = None) -> int:
    """Until the first essential one ends, or an exception comes. Gives the first failure's status, or 0."""
    running: list[subprocess.Popen[bytes]] = []
    ended: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    # Even if we are killed outright, the nodes are told to stop.
    follow_us = (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)) if prctl else None

    def watch(child: "subprocess.Popen[bytes]") -> None:
        child.wait()
        ended.put(child)

    try:
        for process in processes:
            command = [*process.command, "--ros-args", *process.ros_arguments]
            # In a session of its own, a process does not get the terminal's Ctrl-C ahead of its turn.
            running.append(
                subprocess.Popen(command, env=environment, preexec_fn=follow_us, start_new_session=True)
            )
        for process, child in zip(processes, running, strict=True):
            if process.essential:
                threading.Thread(target=watch, args=(child,), daemon=True).start()
        first = ended.get()
        status = first.returncode
    finally:
        statuses = [_stop(child) for child in reversed(running)]  # the sources first, the recorder last
    for process, child in zip(processes, running, strict=True):
        # A process says why it fails, unless a signal ends it. Our own SIGTERM may catch one as it starts.
        if (each := child.returncode) < 0 and (each != -signal.SIGTERM or child is first):
            hint = "; if nobody killed it, it ran out of memory or hung" * (each == -signal.SIGKILL)
            logger.error(
                "error: %s ended on signal %d (%s)%s", process.name, -each, signal.strsignal(-each), hint
            )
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
