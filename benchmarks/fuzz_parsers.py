"""Feed mutated files and messages to the parsers written here. Anything but an InputError is a finding.

python benchmarks/fuzz_parsers.py [SECONDS] [SEED] [PATTERN of the parsers' names]
"""

import io
import itertools
import logging
import random
import resource
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from beam_tracking_ros.api.conversion import convert, inspect
from beam_tracking_ros.api.live_link import LiveLink
from beam_tracking_ros.bridge.protocol import TurnDatagram
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.yaml_files import read_yaml
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.array_files import read_array
from beam_tracking_ros.recordings.codebook_files import read_codebook
from beam_tracking_ros.recordings.codecs import decode, encode
from beam_tracking_ros.recordings.codecs.cdr import build, header, serialize
from beam_tracking_ros.recordings.insite_paths import read_insite_paths
from beam_tracking_ros.recordings.scans import checked_point_count
from beam_tracking_ros.recordings.topics import DETECTIONS, DETECTIONS_TYPE, LASER_SCAN_TYPE, LIDAR
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing import readings
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.model import SHIPPED

Target = tuple[str, bytes, Callable[[bytes], object]]  # name, a valid input, the parser
MEMORY_CAP = 2 << 30  # bytes of address space, so that a runaway allocation shows as a finding
TOKENS = [
    *(b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f", b"\0\0\x80\x7f", b"\0\0\0\0\0\0\xf0\x7f"),
    *b"\" ' , ; - . / \\ [ { & * ! # : 0 -1 nan 1e999 <<: !!binary !!set !!timestamp".split(),
    *(b"\n", b"\t", b" ", b"9" * 30, b"9" * 400),
]
POINTS = np.ones((3, 3), np.float32)
PIXELS = np.ones((4, 4, 3), np.uint8)
READINGS = [
    Site(episode=1, codebook=Codebook(kind="listed", beams=2, angles=(0.1, 0.2))),
    readings.DriveNumber(1),
    readings.StaticTransforms((readings.Transform("base_link", "lidar", (1, 2, 3), (0, 0, 0, 1)),)),
    readings.Cloud(1, "lidar", POINTS),
    readings.Fix(2, 48.0, 11.0, 0.0),
    readings.Heading(3, 1.0),
    readings.Boxes(4, "site", POINTS, POINTS, POINTS[0]),
    readings.Picture(5, "camera", PIXELS),
    *(readings.Picture(6, "camera", cv2.imencode(kind, PIXELS)[1].tobytes()) for kind in (".jpg", ".png")),
    readings.RadarCube(7, "radar", POINTS * 1j),
    readings.RadarPoints(8, "radar", POINTS, POINTS[0], POINTS[0]),
    readings.Report(9, POINTS[0]),
    readings.VoxelMatrix(10, np.zeros((2, 2, 2), np.int8)),
]
BOXES = np.array([[0.3, 0.5, 0.1, 0.1], [0.7, 0.4, 0.2, 0.1]])


def tracked(**parameters: object) -> LiveLink:
    """What a parser lets through must do the link no harm."""
    link = LiveLink(**parameters)
    for slot in range(1, 4):
        link.fix(slot / 10, 48.0001, 11 + slot * 1e-5)
        link.detections(slot / 10, BOXES)
        decision = link.decide(slot / 10)
        assert np.isfinite(decision.forecast.probabilities).all(), "the forecast is not finite"
        link.report(slot / 10, {beam: -50.0 - abs(beam - 2) for beam in decision.probes})
    return link


def tracked_with_codebook(path: Path) -> LiveLink:
    return tracked(codebook_file=path, site={"base_station": [48, 11]})


INDEX = "".join(f"{n},p_{n}.txt,g_{n}.txt,g_1.txt,3,1,['16-45-0{n}-799']\n" for n in (1, 2))
TEXTS: dict[str, tuple[str, Callable[[Path], object]]] = {
    "a.yaml": ("a: &a {b: [1, 2e3, 'x']}\nc:\n  <<: *a\n  d: |\n    text\n", read_yaml),
    "beams.yaml": ("beams:\n- {id: 1, angle_deg: -45}\n- {id: 0, angle_deg: 22.5}\n", read_codebook),
    "beams.csv": ("beam;angle (deg)\n1;0,5\n0;2\n", read_codebook),
    "arrays.csv": (
        "sector,az_deg,el_deg,panel\n7,-20,0,a\n3,20,0,a\n9,-20,15,a\n4,20,15,a\n20,-5,0,b\n21,5,0,b\n",
        tracked_with_codebook,
    ),
    "arrays.yaml": (
        "arrays:\n  0: {name: a, yaw: 1.5, codebook: {kind: dft, beams: 4}}\n"
        "  1: {yaw: -1, position: [0, 20, 0], codebook: {kind: sector, beams: 3, span: 1.5, elements: 8}}\n",
        tracked_with_codebook,
    ),
    "pairs.json": (
        '{"angles": [-0.5, 0.1, 0.6], "ids": [5, 2, 9], "receive_beams": 2}',
        tracked_with_codebook,
    ),
    "a.p2m": ("1\n1 1\n-90 1e-7 0\n1 0 -90 1e-7 90 180 90 0\nTx-Rx\n0 0 0\n30 0 0\n", read_insite_paths),
    "a.pcd": (
        "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA ascii\n1 2 3\n",
        checked_point_count,
    ),
    "a.ply": (
        "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nend_header\n1\n",
        checked_point_count,
    ),
}
DATAGRAMS = {
    "probes": b'{"time": 12.34, "slot": 12.36, "beams": [1, 3], "powers": [-53.5, null]}',
    "sweep": b'{"time": 12.34, "slot": 12.36, "powers": [-61, -53.5, -5e1, -58]}',
}
TABLES = {
    "index.csv": (
        "deepsense",
        f"index,unit1_pwr,unit2_loc,unit1_loc,unit1_beam,seq_index,time_stamp\n{INDEX}",
    ),
    "task.csv": ("deepsense", "unit2_loc_1,unit1_pwr_1\ng_1.txt,p_1.txt\ng_2.txt,p_2.txt\n"),
    "windows.csv": ("deepsense", "index,unit2_loc_1,unit2_loc_2,unit1_beam\n1,g_1.txt,g_2.txt,5\n"),
    "cars.csv": (
        "deepsense",
        "timestamp,seq_index,unit1_gps1,unit2_gps1_lat,unit2_gps1_lon,unit1_overall-beam\n"
        "09-15-02.2,1,g_1.txt,33.4,-111.8,162\n09-15-02.3,1,g_2.txt,33.4,-111.8,3\n",
    ),
    "vehicles.csv": ("raymobtime", "Val,EpisodeID,SceneID,RxID,VehicleName,x,y,z\nV,0,0,0,a,750.5,500,2\n"),
}


def mutate(data: bytes, chance: random.Random) -> bytes:
    mutant = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4, 8])):
        place, token, kind = chance.randrange(len(mutant) + 1), chance.choice(TOKENS), chance.random()
        if kind < 0.4:
            mutant[place : place + 1] = chance.randbytes(1)
        elif kind < 0.7:
            mutant[place : place + len(token)] = token
        elif kind < 0.85:
            mutant[place:place] = token
        else:
            del mutant[place : place + chance.choice([1, 4, 16, len(mutant)])]
    return bytes(mutant)


def file_target(path: Path, parse: Callable[[Path], object]) -> Target:
    def run(data: bytes) -> object:
        path.write_bytes(data)
        return parse(path)

    return path.name, path.read_bytes(), run


def member_targets(path: Path, parse: Callable[[Path], object], *patterns: str) -> Iterator[Target]:
    """Of a zip archive, whose checksums would turn away nearly every mutant of the whole."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def run(changed: str, data: bytes) -> object:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in (members | {changed: data}).items():
                archive.writestr(name, content)
        path.write_bytes(packed.getvalue())
        return parse(path)

    yield file_target(path, parse)
    for name, content in members.items():
        if any(fnmatch(name, pattern) for pattern in patterns):
            yield f"{path.name}/{name}", content, partial(run, name)


def stored_targets(folder: Path) -> Iterator[Target]:
    """Measured patterns, a site memory and a model."""
    angles, gains = np.linspace(-60, 60, 7), -np.square(np.arange(7.0)[:, None] - [1, 3, 5])
    axes = {"angle_deg": angles, "elevation_deg": [0, 10.0], "beam": [4, 9, 2]}
    np.savez(folder / "patterns.npz", gain_db=[gains, gains - 1], **axes)
    yield from member_targets(folder / "patterns.npz", tracked_with_codebook, "*")
    (patterns := folder / "patterns").mkdir()
    for beam, pattern in enumerate(10 ** (gains.T / 10)):
        np.save(patterns / f"pattern_{beam}.npy", pattern)
    yield file_target(patterns / "pattern_0.npy", lambda _: tracked_with_codebook(patterns))
    site = {"base_station": [48, 11], "array_yaw": 1.5, "codebook": {"kind": "dft", "beams": 4}}
    tracked(site=site, memory_file=folder / "memory").save()
    yield from member_targets(folder / "memory", lambda path: tracked(site=site, memory_file=path), "*")
    (model := folder / "model.beam").write_bytes((SHIPPED / "canyon.beam").read_bytes())
    home = {"name": "canyon", "simulated": True, "base_station": [48, 11], "array_yaw": 1.5}
    yield from member_targets(model, lambda path: tracked(model=path, site=home), "card.json", "sites/0/*")


def boxes_target() -> Target:
    def new(name: str, *values: object) -> object:
        return build(f"vision_msgs/msg/{name}", *values)

    def parse(raw: bytes) -> object:
        return Fusion(Site(picture_size=(640, 480))).push(decode(DETECTIONS, DETECTIONS_TYPE, raw), 1)

    shapes = [
        new("BoundingBox2D", new("Pose2D", new("Point2D", x, y), 0), w, h) for x, y, w, h in 480 * BOXES
    ]
    boxes = [new("Detection2D", header(1, "camera"), [], shape, "7") for shape in shapes]
    return DETECTIONS, serialize(new("Detection2DArray", header(1, "camera"), boxes)), parse


def bridged(link: LiveLink, datagram: bytes) -> object:
    turn = TurnDatagram.parse(datagram)
    link.report(turn.time, turn.report)
    return link.decide(turn.slot)


def seen(link: LiveLink, clock: Iterator[float], numbers: bytes) -> object:
    link.detections(now := next(clock), np.frombuffer(numbers, float, len(numbers) // 32 * 4).reshape(-1, 4))
    link.report(now, [-60, -50, -55, -70])
    return link.decide(now)


def targets(folder: Path) -> Iterator[Target]:
    for name, datagram in DATAGRAMS.items():
        yield name, datagram, partial(bridged, LiveLink(site={"codebook": {"beams": 4}}))
    yield from stored_targets(folder)
    yield boxes_target()
    link = tracked(site={"codebook": {"beams": 4}})
    yield "boxes", BOXES.tobytes(), partial(seen, link, itertools.count(0.4, 0.1))
    for reading in READINGS:
        topic, msgtype, raw = encode(reading)
        yield topic, raw, partial(decode, topic, msgtype)
    head, ranges = b"\0\1\0\0" + bytes(8) + b"\1\0\0\0" + bytes(4), b"\3\0\0\0" + POINTS[0].tobytes()
    yield "scan", head + np.ones(7, "<f4").tobytes() + ranges * 2, partial(decode, LIDAR, LASER_SCAN_TYPE)
    for name, storage, compress in (
        ("plain", "mcap", False),
        ("zstd", "mcap", True),
        ("sql", "sqlite3", True),
    ):
        with BagWriter(folder / name, storage, compress=compress) as writer:
            for reading in READINGS:
                writer.write(reading)
        yield file_target(next((folder / name).glob(f"{name}.*")), inspect)
    for name, (text, parse) in TEXTS.items():
        (folder / name).write_text(text)
        yield file_target(folder / name, parse)
    np.save(folder / "a.npy", POINTS)
    yield file_target(folder / "a.npy", read_array)
    np.savez_compressed(folder / "a.npz", points=POINTS)
    yield file_target(folder / "a.npz", partial(read_array, name="points"))
    for number in (1, 2):
        np.savetxt(folder / f"p_{number}.txt", np.ones(64))
        np.savetxt(folder / f"g_{number}.txt", [33.4 + number * 1e-5, -111.9])
    for name, (dataset, text) in TABLES.items():
        (folder / name).write_text(text)
        yield file_target(folder / name, partial(convert, dataset, bag=folder / "out", overwrite=True))


def main(seconds: float, seed: int, pattern: str) -> int:
    logging.disable(logging.WARNING)
    warnings.simplefilter("error", RuntimeWarning)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    chance, runs, findings = random.Random(seed), Counter[str](), set()
    with tempfile.TemporaryDirectory() as folder:
        all_targets = [each for each in targets(Path(folder)) if fnmatch(each[0], pattern)]
        for name, valid, parse in all_targets:
            parse(valid)
            deadline = time.process_time() + seconds / len(all_targets)
            while time.process_time() < deadline:
                mutant = mutate(valid, chance)
                runs[name] += 1
                try:
                    parse(mutant)
                except InputError:
                    pass
                except Exception as error:
                    frame = traceback.extract_tb(error.__traceback__)[-1]
                    if (place := f"{frame.filename}:{frame.lineno}") not in findings:
                        findings.add(place)
                        print(f"{name}: {error!r:.200} at {place}\n  input: {mutant!r:.400}")
    print(f"{runs.total():,} inputs to {len(runs)} parsers, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    seconds, seed, pattern = [*sys.argv[1:], *["60", "0", "*"][len(sys.argv) - 1 :]]
    sys.exit(main(float(seconds), int(seed), pattern))
