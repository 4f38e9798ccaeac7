"""Recording only the labelled frames, in bounded space."""

import time
from dataclasses import replace

import numpy as np
import pytest
from synthetic import BEAMS, GRID, STEP, street_drive, street_site

from beam_tracking_ros.api import fleet
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.fleet import outbox
from beam_tracking_ros.fleet.store import Store
from beam_tracking_ros.nodes.fusion import writer_thread
from beam_tracking_ros.nodes.fusion.labelled_recording import LabelledRecorder
from beam_tracking_ros.nodes.ros.cues import Mark
from beam_tracking_ros.nodes.ros.handover import Delivery
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import Cloud, Report, StaticTransforms

SITE = street_site(grid=GRID)


def record(folder, readings, probing, first=()):
    recorder, fusion = LabelledRecorder(str(folder), 10**8, probing), Fusion(SITE)
    recorder.add(Delivery("", item, 0) for item in first)
    for reading in readings:
        recorder.add(Delivery("", item, 0) for item in fusion.push(reading, reading.stamp))
    recorder.add(Delivery("", frame, 0) for frame in fusion.flush())
    recorder.close()
    return [drive for bag in sorted(folder.iterdir()) for drive in read_drives(bag, ["voxels"])]


def only(report, beams):
    return replace(
        report, powers=np.where(np.isin(np.arange(BEAMS), beams), report.powers, np.nan).astype("f4")
    )


def test_under_probing_only_swept_frames_are_kept_even_if_reports_are_late_and_partial(tmp_path):
    frames, swept = list(street_drive(0, frames=90, lidar=True)), [0, 1, 2, 40, 41, 89]
    readings, late = [], []
    for index, (fix, cloud, report) in enumerate(frames):
        readings += [cloud, fix, only(report, range(16) if index in swept else range(3)), *late]
        late = [only(replace(report, stamp=report.stamp + STEP // 4), range(16, 32))] * (index in swept)
    drives = record(tmp_path / "outbox", [*readings, *late], probing=True)

    assert np.concatenate([drive.stamps for drive in drives]).tolist() == [frames[i][0].stamp for i in swept]
    assert np.array_equal(np.concatenate([d.powers for d in drives]), [frames[i][2].powers for i in swept])
    assert len(drives) == 3 and len({drive.episode for drive in drives}) == 1
    assert all(np.isfinite(d.motion[:, 0]).all() and all(d.spilled) for d in drives)


def test_without_probing_a_bare_label_is_enough_and_no_report_is_no_bag(tmp_path):
    frames = list(street_drive(0, frames=20))
    assert record(tmp_path / "silent", [fix for fix, _ in frames], probing=False) == []
    readings = [each for fix, report in frames for each in (fix, only(report, [report.powers.argmax()]))]
    (drive,) = record(tmp_path / "labelled", readings, probing=False)
    assert drive.best.tolist() == [report.powers.argmax() for _, report in frames]


def test_a_replay_in_lockstep_waits_for_a_slow_disk(tmp_path, monkeypatch):
    write = outbox.Outbox.write
    monkeypatch.setattr(writer_thread, "QUEUED_JOBS", 1)
    monkeypatch.setattr(outbox.Outbox, "write", lambda *entry: (time.sleep(0.005), write(*entry)))
    readings = [reading for frame in street_drive(0, frames=30) for reading in frame]
    (drive,) = record(tmp_path / "outbox", readings, probing=False, first=[Mark(action="confirm", rate=0)])
    assert len(drive) == 30


def test_a_full_folder_takes_no_more_and_loses_nothing_until_an_upload_makes_room(
    tmp_path, folder_store, monkeypatch
):
    monkeypatch.setattr(outbox, "FULL_SECONDS", -1)
    limit, folder, fusion, random = 500_000, tmp_path / "outbox", Fusion(SITE), np.random.default_rng(0)
    box, frames = outbox.Outbox(folder, limit), street_drive(0, frames=300)

    def write_one():
        fix, report = next(frames)
        cloud = Cloud(fix.stamp, "site", random.uniform(-9, 9, (2000, 3)).astype("f4"))
        (frame,) = [*fusion.push(cloud, fix.stamp), *fusion.push(fix, fix.stamp), *fusion.flush()]
        box.write("", frame, Report(fix.stamp, report.powers), StaticTransforms(()))

    written = 0
    with pytest.raises(InputError, match=r"is full.*fleet upload --delete"):
        while True:
            write_one()
            written += 1
    assert 0.7 * limit < sum(file.stat().st_size for file in folder.glob("*/*")) <= limit
    assert sum(len(drive) for bag in folder.iterdir() for drive in read_drives(bag)) == written

    Store(folder_store).create()
    fleet.upload(folder, folder_store, delete=True)
    write_one()
    box.finish_idle(0)
    assert [len(drive) for bag in folder.iterdir() for drive in read_drives(bag)] == [1]
