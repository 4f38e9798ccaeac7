"""Spells of glare or rain. Each blinds one sensor, and no two overlap."""

from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.simulation.scene import MountedSensor, Scene


@dataclass(frozen=True)
class Spell:
    start: float  # s into the episode
    end: float
    sensor: str


def draw_spells(scene: Scene, duration: float, random: np.random.Generator) -> list[Spell]:
    """Stretches of time follow each other from before time 0, and each is a spell or clear."""
    weather = scene.weather
    sensors = [name for name, sensor in scene.sensors if isinstance(sensor, MountedSensor)]
    spells, time = [], -random.uniform(0, weather.spell[1])
    while sensors and weather.blinded and time < duration:
        start, time = time, time + max(random.uniform(*weather.spell), scene.step)
        if random.random() < weather.blinded:
            spells.append(Spell(start, time, str(random.choice(sensors))))
    return spells


def blinded_at(spells: list[Spell], time: float) -> str:
    """The sensor's name; empty in clear weather."""
    return next((spell.sensor for spell in spells if spell.start <= time < spell.end), "")
