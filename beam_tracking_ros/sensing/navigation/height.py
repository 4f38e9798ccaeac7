"""How high the vehicle's antenna is in the site frame.

A NavSatFix's altitude is above the WGS 84 ellipsoid. A map's is above sea level, tens of metres from that,
and a receiver's wanders by as much. So a road vehicle's height comes from the road, not from its fixes.
"""

from beam_tracking_ros.sensing.site import Site

ANTENNA_HEIGHT = 1.6  # m above the road: a car's roof
ANTENNA_CLEARANCE = 0.4  # m above the origin of the highest sensor, to clear it and its rack
TALLEST_VEHICLE = 5.0  # m


def road_level(site: Site) -> float | None:
    """The road's z: as stated, or else the floor of the grid, which is laid out from the road up."""
    if site.ground_z is not None or site.grid is None:
        return site.ground_z
    return site.grid.origin[2] - site.grid.step[2] / 2


def roof_height(site: Site) -> float:
    """m above the road, for an antenna without a mount. It needs the sky, so it tops the other sensors."""
    heights = [mount.xyz[2] for mount in (site.mounts or {}).values() if mount.parent == "vehicle"]
    return max([ANTENNA_HEIGHT, *(height + ANTENNA_CLEARANCE for height in heights)])


def on_the_road(z: float, ground_z: float | None) -> bool:
    """Whether a road vehicle's antenna could be at `z`."""
    return ground_z is None or 0 <= z - ground_z <= TALLEST_VEHICLE
