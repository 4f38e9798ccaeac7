"""The `site` message of a simulated drive: the scene as seen from its base station."""

from beam_tracking_ros.sensing.maps.coordinates import flattened
from beam_tracking_ros.sensing.site import Grid, Mount, Site
from beam_tracking_ros.simulation.link import link_codebook
from beam_tracking_ros.simulation.plan import Plan
from beam_tracking_ros.simulation.scene import BaseStation, MountedSensor, Scene
from beam_tracking_ros.simulation.sensors.base import SENSOR_HEIGHT
from beam_tracking_ros.simulation.sensors.navigation import geodetic
from beam_tracking_ros.simulation.world.meshes import VEHICLE_SIZES


def site_of(plan: Plan, episode: int, link: int, variant: int) -> Site:
    scene = plan.scene_of(episode)
    stations = scene.stations_by_link[link % len(scene.stations_by_link)]
    station = stations[0]
    radio, sensors = scene.radio, scene.sensors
    noise = "with noise" if plan.noise[variant] else "without noise"
    grid = _grid(scene, station)
    on_vehicle = Mount(parent="vehicle", xyz=(0, 0, VEHICLE_SIZES["car"][2] + SENSOR_HEIGHT))
    at_array = Mount(parent="site", rpy=(0, 0, station.yaw))
    return Site(
        name=scene.name,
        episode=episode,
        simulated=True,
        note=f"{plan.lighting_of(episode)}, {noise}, seed {plan.seed}",
        base_station=geodetic(scene, station.position),
        array_yaw=radio.vehicle_yaw if radio.array_on_vehicle else station.yaw,
        array_on_vehicle=radio.array_on_vehicle,
        codebook=link_codebook(radio, stations),
        grid=grid,
        coordinate_grid=flattened(grid),
        ground_z=-station.position[2],
        max_range=sensors.lidar.max_range if sensors.lidar else None,
        mounts={
            name: on_vehicle if sensor.mount == "vehicle" else at_array
            for name, sensor in sensors
            if isinstance(sensor, MountedSensor)
        },
        chirp=sensors.radar.chirp if sensors.radar else None,
    )


def _grid(scene: Scene, station: BaseStation) -> Grid:
    """Centred on the area, with its lowest layer resting on the road."""
    area, (east, north, height) = scene.area, station.position
    rows, columns, _ = area.shape
    origin = (
        (sum(area.x) - (rows - 1) * area.cell) / 2 - east,
        (sum(area.y) - (columns - 1) * area.cell) / 2 - north,
        area.cell / 2 - height,
    )
    return Grid(origin=origin, step=(area.cell,) * 3, shape=area.shape)
