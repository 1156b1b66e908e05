"""What a user can say about a log that it does not say itself."""

from dataclasses import dataclass

from edgedetect_lab.energy.headings import Quantity, parse_unit
from edgedetect_shared.errors import UserError

UNIT_EXAMPLES = {
    Quantity.TIME: "s, ms or us",
    Quantity.POWER: "W, mW or uW",
    Quantity.VOLTAGE: "V or mV",
    Quantity.CURRENT: "A, mA or uA",
}


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """The options of `edgedetect energy`. A column is a heading, or a number from 1."""

    time: str | None = None
    power: str | None = None
    voltage: str | None = None
    current: str | None = None
    time_unit: str | None = None
    power_unit: str | None = None
    voltage_unit: str | None = None
    current_unit: str | None = None
    use: str | None = None
    interval: float | None = None
    volts: float | None = None
    shunt_ohms: float | None = None
    max_gap: float | None = None
    decimal: str | None = None
    where: str | None = None

    @property
    def columns(self) -> dict[Quantity, str]:
        return {each: column for each in UNIT_EXAMPLES if (column := getattr(self, each))}

    def scale(self, quantity: Quantity) -> float | None:
        if not (text := getattr(self, f"{quantity}_unit", None)):
            return None
        unit = parse_unit(text)
        if not unit or unit.quantity is not quantity:
            raise UserError(f"--{quantity}-unit takes {UNIT_EXAMPLES[quantity]}, not {text!r}.")
        return unit.scale
