"""The daemon's live figures of its board."""

import threading
import time
from collections import deque

from edgedetect_agent.power.board import Board
from edgedetect_agent.power.sensors import Sensor

# Power is the mean of the last so many readings.
READINGS = 5


class PowerGauge:
    """A sensor may hang, and the firmware too, so the capture loop only ever sees their result."""

    def __init__(self, sensor: Sensor | None, board: Board) -> None:
        self._sensor, self._board = sensor, board
        self._watts: deque[float | None] = deque(maxlen=READINGS)
        self.facts: dict[str, object] = {}

    def start(self) -> None:
        threading.Thread(target=self._watch, name="gauge", daemon=True).start()

    def read(self) -> None:
        facts: dict[str, object] = {**self._board.condition()}
        if self._sensor:
            self._watts.append(self._sensor.watts())
            if sound := [each for each in self._watts if each is not None]:
                facts["power_watts"] = round(sum(sound) / len(sound), 3)
                facts["power_basis"] = "estimated" if self._sensor.estimated else "measured"
        self.facts = facts

    def _watch(self) -> None:
        # Each reading of the PMIC starts a program.
        quick = self._sensor and not self._sensor.estimated
        while True:
            self.read()
            time.sleep(1 if quick else READINGS)
