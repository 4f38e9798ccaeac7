"""Sharing episodes out over processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path

from beam_tracking_ros.simulation.episode import EpisodeWriter
from beam_tracking_ros.simulation.plan import Plan

_writer: EpisodeWriter  # of a worker process


def write_episodes(
    plan: Plan, episodes: Sequence[int], folder: Path, jobs: int
) -> Generator[None, None, None]:
    """Yields as each episode is finished. One job runs in this process."""
    if min(jobs, len(episodes)) <= 1:
        writer = EpisodeWriter(plan)
        for episode in episodes:
            writer.write(episode, folder)
            yield
        return

    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("spawn")  # a forked copy of Dr.Jit would lack its threads
    with ProcessPoolExecutor(min(jobs, len(episodes)), context, _start_worker, (plan,)) as pool:
        try:
            with _one_thread_each():
                futures = [pool.submit(_write, episode, folder) for episode in episodes]
            for future in as_completed(futures):
                yield future.result()
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()  # or leaving the pool would wait for every episode
            if isinstance(error, BrokenProcessPool):
                raise OSError("a simulation process died, perhaps out of memory: try fewer --jobs") from None
            raise


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """For processes started within. BLAS reads this as it loads, before a worker could set it."""
    unset = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"} - set(os.environ)
    os.environ.update(dict.fromkeys(unset, "1"))
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _start_worker(plan: Plan) -> None:
    global _writer
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _writer = EpisodeWriter(plan)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _write(episode: int, folder: Path) -> None:
    _writer.write(episode, folder)
