import json

from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.experiments import tracking


def test_the_split_is_the_papers(street_bag):
    parts = tracking.paper_split(read_drives(street_bag)[:10])
    assert [[drive.number for drive in part] for part in parts] == [[0, 1, 2, 3, 4, 5, 6], [7, 8], [9]]


def test_every_network_is_scored_on_both_matrices_beside_the_baselines(tmp_path, street_bag):
    tracking.run([street_bag], tmp_path, episodes=10, cells=24, steps=2)
    result = json.loads((tmp_path / "tracking.json").read_text())[str(street_bag)]
    assert result["frames"] == [240, 60, 60]
    assert set(result["baselines"]) == {
        "repeat-last-beam",
        "nearest-position",
        "alpha-beta",
        "sweep-every-slot",
    }
    assert {name: own["shape"] for name, own in result["matrices"].items()} == {
        "voxels": [24, 16, 5],
        "coordinates": [24, 16, 1],
    }
    for own in result["matrices"].values():
        assert [scores["horizons"][0]["frames"] for scores in own["models"].values()] == [58] * 4
    assert (tmp_path / "tracking.png").read_bytes().startswith(b"\x89PNG")
