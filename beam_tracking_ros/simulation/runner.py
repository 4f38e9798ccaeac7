"""Runs a plan: episodes in parallel into a folder that outlives an interruption, then joined into bags."""

import fcntl
import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from rich.filesize import decimal

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.progress import progress_bar
from beam_tracking_ros.recordings.codecs.cdr import TYPES
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.simulation.estimate import episode_bytes
from beam_tracking_ros.simulation.plan import Plan
from beam_tracking_ros.simulation.sensors.truth import LINE_OF_SIGHT
from beam_tracking_ros.simulation.sites import site_of
from beam_tracking_ros.simulation.spool import read_spool, spool_path
from beam_tracking_ros.simulation.workers import write_episodes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """What a simulated bag holds."""

    episodes: int
    drives: int
    scenes: int  # the radio's time steps; each is traced once for all links
    frames: int  # reports, over all drives
    blocked_frames: int  # those without line of sight
    size: int  # bytes


def run(plan: Plan, episodes: Sequence[int], bags: Sequence[Path], jobs: int, overwrite: bool) -> Summary:
    """Write one bag for each of the plan's variants."""
    writers = [BagWriter(bag, overwrite=overwrite) for bag in bags]  # refuses a taken name now
    with _work_folder(bags[0], plan, overwrite) as folder:
        missing = [episode for episode in episodes if not (folder / str(episode)).is_dir()]
        _announce(plan, episodes, missing, folder)
        with progress_bar() as bar:
            task = bar.add_task("Simulating", total=len(episodes), completed=len(episodes) - len(missing))
            with closing(write_episodes(plan, missing, folder, jobs)) as finished:
                for _ in finished:
                    bar.advance(task)
            with ExitStack() as stack:  # an error while joining leaves neither bag
                for variant, writer in enumerate(writers):
                    tracked = bar.track(episodes, description="Writing")
                    counts = _join(plan, tracked, folder, variant, stack.enter_context(writer))
    size = sum(file.stat().st_size for file in bags[0].iterdir())
    return Summary(len(episodes), size=size, **counts)  # a twin counts the same


@contextmanager
def _work_folder(bag: Path, plan: Plan, overwrite: bool) -> Iterator[Path]:
    """Finished episodes are the subfolders named by a number. They stay if the run ends early."""
    folder = bag.with_name(f"{bag.name}.unfinished")
    record = folder / "plan.sha256"
    if folder.exists() and not record.is_file() and any(folder.iterdir()):
        raise InputError(f"{folder} holds other files: move it away, or choose another name for the bag")
    folder.mkdir(parents=True, exist_ok=True)
    with record.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{bag}: another simulation is writing it; wait, or choose another name"
            ) from None
        same = record.read_text() == plan.fingerprint()
        if not same and _finished(folder) and not overwrite:
            raise InputError(
                f"{folder} holds episodes of a run with other settings: "
                "repeat that command to finish it, or pass --overwrite to start anew"
            )
        for child in folder.iterdir():
            if child.is_dir() and not (same and child.name.isdigit()):
                shutil.rmtree(child)
        if not same:
            file.truncate(0)
            file.write(plan.fingerprint())
            file.flush()
        try:
            yield folder
        except BaseException:
            if kept := _finished(folder):
                logger.info("%d episodes are kept in %s: the same command goes on from them", kept, folder)
            else:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder)


def _finished(folder: Path) -> int:
    return sum(child.name.isdigit() for child in folder.iterdir())


def _announce(plan: Plan, episodes: Sequence[int], missing: Sequence[int], folder: Path) -> None:
    each = sum(map(episode_bytes, plan.layouts)) / len(plan.layouts) * len(plan.noise)
    done = len(episodes) - len(missing)
    progress = f"; {done} are done" if done else ""
    logger.info("%d episodes, about %s%s", len(episodes), decimal(int(each * len(episodes))), progress)
    needed = each * (len(missing) + len(episodes))  # the spools, and the bags made of them
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{folder.parent}: the run needs about {decimal(int(needed))} while it works, "
            f"and {decimal(free)} is free: simulate fewer episodes or sensors, or write shards"
        )


def _join(plan: Plan, episodes: Iterable[int], folder: Path, variant: int, bag: BagWriter) -> Counter[str]:
    counts = Counter(drives=0, scenes=0, frames=0, blocked_frames=0)
    for episode in episodes:
        for link in range(plan.scene_of(episode).links):
            counts["drives"] += 1
            bag.start_drive(plan.drive_number(episode, link), site_of(plan, episode, link, variant))
            for topic, msgtype, raw, stamp in read_spool(spool_path(folder / str(episode), variant, link)):
                bag.write_raw(topic, msgtype, raw, stamp)
                if topic == LINE_OF_SIGHT:
                    in_sight = cast(Any, TYPES.deserialize_cdr(raw, msgtype)).data
                    counts.update(frames=1, scenes=int(link == 0), blocked_frames=int(not in_sight))
    return counts
