"""The sensors that tell what the board draws."""

import logging
import re
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from edgedetect_agent.power.config import PowerConfig

log = logging.getLogger(__name__)

SYSFS = Path("/sys")
DEFAULT_ADDRESS = 0x40
# The INA219's widest range. A reading at its end is clipped, and so no reading.
FULL_SCALE_VOLTS = 0.32


class NoSensorError(Exception):
    """The text says why, and what to do."""


class Sensor(ABC):
    """`period` is the time between readings that is worth their cost."""

    name: str
    period = 0.02
    estimated = False

    @abstractmethod
    def _read(self) -> float: ...

    def watts(self) -> float | None:
        """None for a fault. A board that runs this code draws something, so zero is one too."""
        try:
            watts = self._read()
        except (OSError, ValueError, subprocess.SubprocessError):
            return None
        return watts if watts > 0 else None


class Hwmon(Sensor):
    """An INA219 under the kernel's ina2xx driver."""

    # What the driver assumes if nobody tells it. Most boards have ten times that.
    DEFAULT_MICRO_OHMS = 10_000

    def __init__(self, folder: Path, shunt_ohms: float | None) -> None:
        self._folder, self.name = folder, f"INA219 at {folder}"
        assumed = self._value("shunt_resistor")
        if shunt_ohms is None and assumed == self.DEFAULT_MICRO_OHMS:
            raise NoSensorError(
                f"the {self.name} is set to the driver's default shunt of 0.01 ohms, but most "
                "boards have 0.1. Give the true value with --shunt-ohms or `power.shunt_ohms`"
            )
        self._ohms = shunt_ohms or assumed / 1e6

    def _value(self, name: str) -> int:
        return int((self._folder / name).read_text())

    def _read(self) -> float:
        if abs(self._value("in0_input")) / 1e3 >= FULL_SCALE_VOLTS:
            raise ValueError("out of range")
        return self._value("power1_input") * self._value("shunt_resistor") / 1e12 / self._ohms


class Ina219(Sensor):
    """The chip on an I2C bus. Its two voltages give the power, so it needs no calibration.

    The registers and their units are those of Linux's driver, drivers/hwmon/ina2xx.c.
    """

    CONFIGURATION, SHUNT, BUS = 0, 1, 2
    # 32 V, 320 mV, continuous, and the shunt averaged over 32 samples: 17 ms of each period.
    SETTINGS = 0x39EF
    SHUNT_VOLTS, BUS_VOLTS = 10e-6, 4e-3

    def __init__(self, bus: int, address: int, shunt_ohms: float) -> None:
        from smbus2 import SMBus

        self.name = f"INA219 at {address:#x} on /dev/i2c-{bus}"
        self._address, self._ohms = address, shunt_ohms
        try:
            self._bus = SMBus(bus)
            self._bus.write_i2c_block_data(
                address, self.CONFIGURATION, [*self.SETTINGS.to_bytes(2)]
            )
        except OSError as error:
            raise NoSensorError(
                f"no {self.name}: {error.strerror}. Check that I2C is on, that this user is in "
                "the group i2c, and that no kernel driver holds the chip"
            ) from error

    def _register(self, number: int) -> bytes:
        return bytes(self._bus.read_i2c_block_data(self._address, number, 2))

    def _read(self) -> float:
        shunt = abs(int.from_bytes(self._register(self.SHUNT), signed=True)) * self.SHUNT_VOLTS
        if shunt >= FULL_SCALE_VOLTS:
            raise ValueError("out of range")
        return (int.from_bytes(self._register(self.BUS)) >> 3) * self.BUS_VOLTS * shunt / self._ohms


class Pmic(Sensor):
    """The rails of a Pi 5's power chip, which leave out USB, HATs and the regulators' losses."""

    name, period, estimated = "the Pi 5's PMIC", 0.2, True
    # Fitted to a meter on one board, by the author of github.com/jfikar/RPi5-power.
    SLOPE, OFFSET_WATTS = 1.1451, 0.5879
    _RAIL = re.compile(r"(\w+)_([AV]) (?:current|volt)\(\d+\)=([\d.]+)")

    def __init__(self) -> None:
        if self.watts() is None:
            raise NoSensorError(
                "`vcgencmd pmic_read_adc` reports no power rails. It needs a Pi 5, the group "
                "video, and access to /dev/vcio_gencmd or, on older systems, /dev/vcio. The "
                "playbook grants both when `power.sensor` is pmic"
            )

    def _read(self) -> float:
        command = "vcgencmd", "pmic_read_adc"
        said = subprocess.run(command, capture_output=True, text=True, timeout=2, check=True).stdout
        values = {(rail, unit): float(value) for rail, unit, value in self._RAIL.findall(said)}
        rails = sum(
            amps * values.get((rail, "V"), 0)
            for (rail, unit), amps in values.items()
            if unit == "A"
        )
        return rails and self.SLOPE * rails + self.OFFSET_WATTS


def open_sensor(config: PowerConfig, sysfs: Path = SYSFS) -> Sensor | None:
    """None if none is asked for and none is there. Only hwmon is looked for unasked."""
    if config.sensor == "i2c":
        assert config.shunt_ohms
        return Ina219(config.bus, config.address or DEFAULT_ADDRESS, config.shunt_ohms)
    if config.sensor == "pmic":
        return Pmic()
    if config.sensor in ("none", "log"):
        return None
    try:
        found = [each for each in hwmon_folders(sysfs, "ina219") if _is_at(each, config)]
        if len(found) > 1:
            raise NoSensorError(
                "there are several INA219s. Choose one with --address or `power.address`"
            )
        if found:
            return Hwmon(found[0], config.shunt_ohms)
    except (OSError, ValueError) as error:
        raise NoSensorError(f"cannot read hwmon: {error}") from error
    if config.sensor == "hwmon":
        raise NoSensorError(
            f"{sysfs}/class/hwmon has no ina219. Load the driver, or choose the sensor i2c"
        )
    return None


def hwmon_folders(sysfs: Path, driver: str) -> list[Path]:
    names = sorted(sysfs.glob("class/hwmon/*/name"))
    return [name.parent for name in names if name.read_text().strip() == driver]


def _is_at(folder: Path, config: PowerConfig) -> bool:
    device = (folder / "device").resolve().name
    return config.address is None or device == f"{config.bus}-{config.address:04x}"


def sensor_if_any(config: PowerConfig) -> Sensor | None:
    """For a daemon, which detects and trains with or without one."""
    try:
        return open_sensor(config)
    except NoSensorError as error:
        log.warning("Power is not measured: %s.", error)
        return None
