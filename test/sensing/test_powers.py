import numpy as np
import pytest
from synthetic import STEP, street_site, true_powers, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.sensing.site import Site

SWEEPS = np.array([true_powers(east, 12) for east in np.linspace(-8, 8, 30)])  # -58 to -40 dB
LINEAR = 10 ** (SWEEPS / 10)


def reports_of(rows):
    return [Report((1 + index) * STEP, np.float32(row)) for index, row in enumerate(rows)]


def through_fusion(rows, unit=None):
    fusion = Fusion(Site(power_unit=unit))
    events = [each for report in reports_of(rows) for each in fusion.push(report, report.stamp)]
    return np.array([each.powers for each in events if isinstance(each, Report)])


def only(rows, count):
    return np.where(np.arange(rows.shape[1]) < count, rows, np.nan)


@pytest.mark.parametrize(("unit", "rows"), [("linear", LINEAR), ("amplitude", np.sqrt(LINEAR))])
def test_a_stated_unit_is_converted(unit, rows):
    np.testing.assert_allclose(through_fusion(rows, unit), SWEEPS, atol=1e-4)
    assert np.isnan(through_fusion([[0, 1, np.nan]], unit)).tolist() == [[True, False, True]]
    with pytest.raises(api.InputError, match="negative"):
        through_fusion(SWEEPS, unit)


@pytest.mark.parametrize(
    "rows", [LINEAR, LINEAR / LINEAR.max(axis=1, keepdims=True), LINEAR * 1e8, LINEAR * 1e6]
)
def test_what_cannot_be_decibels_is_refused_unless_they_are_said_to_be(rows):
    with pytest.raises(api.InputError, match="power_unit"):
        through_fusion(rows)
    np.testing.assert_array_equal(through_fusion(rows, "dB"), np.float32(rows))


@pytest.mark.parametrize(
    "rows",
    [
        (SWEEPS + 58.1) / 9,
        np.r_[SWEEPS + 58.1, LINEAR],
        np.rint(LINEAR * 1e7),
        2 * SWEEPS + 190.1,
        only(np.zeros_like(SWEEPS), 1),
        only((SWEEPS + 58.1) / 19, 3),
    ],
    ids=[
        "small and positive",
        "then blocked",
        "whole numbers",
        "large and deep",
        "bare labels",
        "three probes",
    ],
)
def test_what_may_be_decibels_is_never_refused(rows):
    np.testing.assert_array_equal(through_fusion(rows), np.float32(rows))


def test_a_node_goes_on_without_the_reports_and_says_why():
    pytest.importorskip("rclpy", reason="the nodes need the 'ros' extra or a ROS installation")
    from beam_tracking_ros.nodes.fusion.links import Intake

    intake = Intake(parameters_from({}), Site())
    for report in reports_of(LINEAR):
        deliveries = intake.push("", "radio/powers", report, report.stamp, 0)
    frame, blanked = (each.item for each in deliveries)
    assert isinstance(frame, Frame)
    assert "power_unit" in frame.problems[0]
    assert np.isnan(blanked.powers).all()


def test_a_linear_bag_scores_as_its_twin_in_decibels(tmp_path):
    def linear(_number, _frame, reading):
        return Report(reading.stamp, 10 ** (reading.powers / 10)) if isinstance(reading, Report) else reading

    def loss(bag, **site):
        return api.evaluate(bag, "none", "probe:3", site=Site(**site)).scores()["horizons"][0]["loss_db"]

    bag = write_street_bag(tmp_path / "linear", 2, street_site(), linear)
    assert "power_unit" in api.inspect(bag)["problems"][0]
    with pytest.raises(api.InputError, match="power_unit"):
        loss(bag)
    twin = write_street_bag(tmp_path / "twin", 2, street_site())
    assert loss(bag, power_unit="linear") == pytest.approx(loss(twin), abs=0.01)
