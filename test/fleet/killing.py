"""Runs a call in a process that is killed outright, at a chosen one of its writes."""

import itertools
import multiprocessing
import os
import signal
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["beam_tracking_ros.api.fleet", "s3fs"])


def killed_at(step, call, *arguments, only="", **options):
    """Whether the call got to its `step`th change of a file with `only` in its name. If not, it succeeded."""
    child = _context.Process(target=_run, args=(step, only, dict(os.environ), call, arguments, options))
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def _run(step, only, environment, call, arguments, options):
    import s3fs

    from beam_tracking_ros.fleet import bags

    os.environ.clear()
    os.environ.update(environment)
    bags.PART_BYTES = int(environment.get("TEST_PART_BYTES", bags.PART_BYTES))
    steps = itertools.count()

    def reach(path):
        if only in str(path) and "__pycache__" not in str(path) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, details):
        if event in ("os.rename", "os.remove") or (event == "open" and details[2] & os.O_WRONLY):
            reach(details[0])

    put = s3fs.S3FileSystem._pipe_file

    async def counted_put(self, path, *rest, **named):
        reach(path)
        return await put(self, path, *rest, **named)

    s3fs.S3FileSystem._pipe_file = counted_put
    sys.addaudithook(audit)
    call(*arguments, **options)
