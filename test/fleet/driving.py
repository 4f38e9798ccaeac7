"""A vehicle that keeps driving past running nodes, and notes what their forecasts cost."""

import time

from nodes.harness import ranked, stamp_of
from synthetic import street_drive

LONGEST_WAIT = 200.0  # s


class Vehicle:
    """One unbroken drive. It sends a frame once the last one has its forecast, so a missed one is seen."""

    def __init__(self, rig, lidar=False):
        self.rig = rig
        self._frames = street_drive(0, frames=30_000, seed=4, lidar=lidar)
        self._forecasts = rig.listen("beam_forecast")
        self.stamps, self.losses = [], []
        # Frames are lost until the nodes have also found each other.
        rig.until(lambda: self._forecasts, self._send)
        last = self._send().stamp
        rig.until(lambda: stamp_of(self._forecasts[-1]) == last)
        self._forecasts.clear()

    def _send(self):
        *sensed, sweep = next(self._frames)
        self.rig.send(*reversed(sensed), sweep)
        return sweep

    def drive(self, frames=1):
        """The mean loss in dB over these frames."""
        for _ in range(frames):
            sweep = self._send()
            self.stamps.append(sweep.stamp)
            self.rig.until(lambda: len(self._forecasts) >= len(self.stamps))
            self.losses.append(float(sweep.powers.max() - sweep.powers[ranked(self._forecasts[-1])[0]]))
        return sum(self.losses[-frames:]) / frames

    def drive_until(self, condition):
        deadline = time.monotonic() + LONGEST_WAIT
        while not condition():
            assert time.monotonic() < deadline, f"drove in vain\n{self.rig.log}"
            self.drive()
            time.sleep(0.05)  # leaves the cores to whatever it waits for

    def drive_until_logged(self, text, times=1):
        self.drive_until(lambda: self.rig.log.count(text) >= times)

    @property
    def missed_nothing(self):
        return [stamp_of(forecast) for forecast in self._forecasts] == self.stamps
