"""A radio with its own ids must get what the same radio gets when it counts from 0, under those ids."""

import csv
from pathlib import Path

import numpy as np
import pytest
from synthetic import ANGLES, BEAMS, street_site, true_powers, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import Report

SHUFFLED = np.random.default_rng(0).permutation(BEAMS)
WITH_GAPS = 3 * SHUFFLED + 1


def by_id(powers, ids):
    report = np.full(ids.max() + 1, np.nan, np.float32)
    report[ids] = powers
    return report


def decisions(ids, form):
    link = api.LiveLink(model="none", site={"codebook": {"angles": ANGLES.tolist(), "ids": ids.tolist()}})
    made = []
    for slot, east in enumerate(np.linspace(-4, 4, 12)):
        made.append(decision := link.decide(1 + slot / 10))
        link.report(
            1 + slot / 10, form(np.where(np.isin(ids, decision.probes), true_powers(east, 12), np.nan))
        )
    return made


@pytest.mark.parametrize(
    ("ids", "form"),
    [
        (WITH_GAPS, lambda powers: dict(zip(WITH_GAPS.tolist(), powers, strict=True))),
        (WITH_GAPS, lambda powers: powers),
        (WITH_GAPS, lambda powers: by_id(powers, WITH_GAPS)),
        (WITH_GAPS, lambda powers: np.r_[by_id(powers, WITH_GAPS), [np.nan] * 9]),
        (SHUFFLED, lambda powers: dict(zip(SHUFFLED.tolist(), powers, strict=True))),
        (SHUFFLED, lambda powers: by_id(powers, SHUFFLED)),
    ],
)
def test_a_live_link_takes_and_gives_the_radios_ids(ids, form):
    for ours, plain in zip(decisions(ids, form), decisions(np.arange(BEAMS), np.array), strict=True):
        assert (ours.beam, ours.probes) == (ids[plain.beam], tuple(sorted(ids[list(plain.probes)])))
        np.testing.assert_array_equal(ours.forecast.beams, ids[plain.forecast.beams])
    assert abs(plain.beam - true_powers(4, 12).argmax()) <= 1


def test_what_fits_no_id_is_refused():
    link = api.LiveLink(site={"codebook": {"ids": [1, 2, 61]}})
    for stranger in (0, 62, -1, 2**70, "1"):
        with pytest.raises(api.InputError, match=r"there is no beam .*\[1, 2, 61\]"):
            link.report(1.0, {1: -50, stranger: -60})
    with pytest.raises(api.InputError, match="64 values, not 3"):
        link.report(1.0, np.full(64, -50.0))


def test_a_decision_names_its_array_and_still_has_five_fields():
    arrays = [
        {"name": "front", "codebook": {"beams": 8}},
        {"name": "rear", "codebook": {"ids": [*range(20, 28)]}},
    ]
    link = api.LiveLink(site={"codebook": {"arrays": arrays}})
    link.report(1.0, {beam: -50 - min(abs(beam - 23), 5) * 5 for beam in link.decide(1.0).probes})
    beam, _, _, _, _ = decision = link.decide(1.1)
    assert (beam, decision.array, decision.array_name) == (23, 1, "rear")


def write_bag(path, ids, stated=True, drives=1):
    def renumbered(_number, _frame, reading):
        return Report(reading.stamp, by_id(reading.powers, ids)) if isinstance(reading, Report) else reading

    codebook = Codebook(angles=ANGLES.tolist(), ids=ids.tolist()) if stated else None
    return write_street_bag(path, drives, street_site(codebook=codebook), renumbered)


def predicted(bag, model, renumbered=int):
    with api.predict(bag, model, "adaptive", Path(f"{bag}.csv")).open() as file:
        rows = list(csv.DictReader(file))
    cells = [
        [list(map(renumbered, row[key].split())) for key in ("beams", "served", "probes")] for row in rows
    ]
    return [(beams, served, sorted(probes)) for beams, served, probes in cells]


@pytest.mark.parametrize("ids", [WITH_GAPS, SHUFFLED])
def test_a_bag_is_read_predicted_and_set_up_by_id(tmp_path, ids):
    ours, plain = write_bag(tmp_path / "ours", ids), write_bag(tmp_path / "plain", np.arange(BEAMS))
    np.testing.assert_array_equal(read_drives(ours)[0].powers, read_drives(plain)[0].powers)
    assert predicted(ours, "none") == predicted(plain, "none", lambda beam: ids[int(beam)])
    assert api.inspect(ours)["problems"] == []
    notes = api.set_up_site(ours, tmp_path / "site.yaml")
    assert "a median of 0." in "".join(notes)
    assert api.LiveLink(params=tmp_path / "site.yaml").decide(1.0).probes == tuple(sorted(ids))


def test_a_model_keeps_the_ids_for_a_site_that_states_none(tmp_path):
    stated = write_bag(tmp_path / "stated", WITH_GAPS, drives=2)
    api.adapt(stated, "general", model := tmp_path / "own.beam")
    bare = write_bag(tmp_path / "bare", WITH_GAPS, stated=False, drives=2)
    assert predicted(bare, model) == predicted(stated, model)
    for codebook, ids in (({"beams": BEAMS}, WITH_GAPS), ({"ids": SHUFFLED.tolist()}, SHUFFLED)):
        link = api.LiveLink(model=model, site={"codebook": codebook})
        link.decide(1.0)
        link.report(1.0, by_id(true_powers(0.3, 12), ids))
        assert link.decide(1.0).beam == ids[true_powers(0.3, 12).argmax()]
