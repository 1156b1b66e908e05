"""The `power` section of an agent's config."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta


class PowerConfig(msgspec.Struct, frozen=True, kw_only=True):
    """docs/measuring.md describes each key."""

    sensor: Literal["auto", "none", "hwmon", "i2c", "pmic", "log"] = "auto"
    shunt_ohms: Annotated[float, Meta(ge=1e-5, le=100)] | None = None
    bus: Annotated[int, Meta(ge=0, le=255)] = 1
    address: Annotated[int, Meta(ge=0x40, le=0x4F)] | None = None

    def __post_init__(self) -> None:
        if self.sensor == "i2c" and self.shunt_ohms is None:
            raise ValueError("the i2c sensor needs the shunt's resistance, 0.1 ohms on most boards")
