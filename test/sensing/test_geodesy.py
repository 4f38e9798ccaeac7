import numpy as np
from pymap3d import geodetic2enu

from beam_tracking_ros.sensing.navigation.geodesy import east_north_up


def test_it_agrees_with_pymap3d_all_over_the_earth():
    random = np.random.default_rng(0)
    origins = np.r_[random.uniform((-89, -180, -400), (89, 180, 5000), (200, 3)), [[0, 179.9999, 0]]]
    places = origins + random.normal(0, (0.05, 0.05, 50), origins.shape)
    places[-1, 1] = -179.9999
    ours = [east_north_up(place, origin) for place, origin in zip(places, origins, strict=True)]
    np.testing.assert_allclose(ours, np.column_stack(geodetic2enu(*places.T, *origins.T)), atol=1e-4)
