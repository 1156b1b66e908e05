"""Watts from a log's columns, with their units checked against each other."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgedetect_agent.power.curve import Series
from edgedetect_lab.energy.headings import Quantity
from edgedetect_lab.energy.options import UNIT_EXAMPLES, LogOptions
from edgedetect_shared.errors import UserError

# The shunt's drop alone parts the two by up to 6% at 5 V, and the chip counts power in 2 mW.
AGREEMENT, AGREEMENT_WATTS = 0.1, 0.004
# The chip reads up to 26 V, so a voltage's size shows its unit.
BUS_VOLTS = 1, 32
# Forty amperes at that voltage: more is a wrong unit.
MOST_WATTS = 1000
_FAULT_CODES = -1, -99, -999, -9999
_POWER_UNITS = {1: "W", 1e-3: "mW", 1e-6: "uW"}


class Reading(NamedTuple):
    name: str
    values: Series
    scale: float | None

    @property
    def scaled(self) -> Series:
        assert self.scale
        return self.values * self.scale

    @property
    def size(self) -> float:
        read = self.values[~np.isnan(self.values)]
        return float(np.median(np.abs(read))) if len(read) else 0


class Watts(NamedTuple):
    values: Series
    source: str


def find_watts(
    readings: Mapping[Quantity, Sequence[Reading]], options: LogOptions, notes: list[str]
) -> Watts:
    """`readings` holds, for each quantity, the columns with an equal claim to be it."""
    power = None if options.use == "volts-amps" else _only(readings, Quantity.POWER)
    if options.use == "power" and not power:
        raise UserError("it has no power column for --use power. Name one with --power")
    try:
        volts, amps = _volts(readings, options, notes), _amps(readings, options)
        product = Watts(volts.scaled * amps.scaled, f"{volts.name} times {amps.name}")
    except UserError:
        if not power:
            raise
        product = None
    if power and product and options.use != "power":
        power = _checked(power, product, volts, amps, notes)
    if power and not power.scale:
        raise _no_unit(power, Quantity.POWER)
    watts = Watts(power.scaled, power.name) if power else product
    assert watts
    values = watts.values
    for each in readings[Quantity.VOLTAGE][:1]:
        # A bus that is live at other times reads as nothing when the chip does not answer.
        if each.size:
            values = np.where((each.values <= 0) & ~(values > 0), np.nan, values)
    if np.isnan(values).all():
        raise UserError(f"no row has a reading of {watts.source}")
    if np.nanquantile(values, 0.99) <= 0 and np.nanmean(values) < 0:
        values = -values
        notes.append(
            "The readings are negative, as with a shunt wired backwards. The sign is dropped."
        )
    stated = options.power_unit if power else options.current_unit
    if (mean := np.nanmean(values)) > MOST_WATTS and not stated:
        raise UserError(
            f"{watts.source} averages {mean:,.0f} W, beyond an INA219's range. "
            f"Give the true unit with --{'power' if power else 'current'}-unit"
        )
    return Watts(values, watts.source)


def _only(readings: Mapping[Quantity, Sequence[Reading]], quantity: Quantity) -> Reading | None:
    """Columns that repeat each other in other units count as one."""
    found = [each for each in readings[quantity] if not np.isnan(each.values).all()]
    found = [each for each in found if each.scale] or found
    if not found:
        return None
    sizes = [np.nanmean(each.values) * (each.scale or 1) for each in found]
    if not np.allclose(sizes, sizes[0], rtol=0.01):
        names = " and ".join(repr(each.name) for each in found[:4])
        option = Quantity.CURRENT if quantity is Quantity.SHUNT else quantity
        raise UserError(f"{names} all hold {quantity}. Choose a column with --{option}")
    best = min(found, key=lambda each: each.scale or 1)
    coded = np.isin(best.values, _FAULT_CODES)
    if coded.any() and (best.values[~coded] > 0).any() and not (best.values[~coded] < 0).any():
        return best._replace(values=np.where(coded, np.nan, best.values))
    return best


def _no_unit(reading: Reading, quantity: Quantity) -> UserError:
    return UserError(
        f"{reading.name!r} has no unit, and its values near {reading.size:g} do not show which "
        f"one is meant. Give --{quantity}-unit {UNIT_EXAMPLES[quantity]}"
    )


def _volts(
    readings: Mapping[Quantity, Sequence[Reading]], options: LogOptions, notes: list[str]
) -> Reading:
    if options.volts:
        return Reading(f"{options.volts:g} V", np.array([options.volts]), 1)
    if not (volts := _only(readings, Quantity.VOLTAGE)):
        raise UserError(
            "it has neither a power nor a bus voltage column. Name one with --power or --voltage, "
            "or give the supply's voltage with --volts"
        )
    if not volts.scale:
        fitting = [each for each in (1, 1e-3) if BUS_VOLTS[0] <= volts.size * each <= BUS_VOLTS[1]]
        if not fitting:
            raise _no_unit(volts, Quantity.VOLTAGE)
        volts = volts._replace(scale=fitting[0])
        notes.append(
            f"{volts.name!r} has no unit. It is read as {volts.size * fitting[0]:.3g} V, the only "
            "value in an INA219's range."
        )
    elif volts.size * volts.scale > 10 * BUS_VOLTS[1] and not options.voltage_unit:
        raise UserError(
            f"{volts.name!r} reads {volts.size * volts.scale:,.0f} V, beyond an INA219's range. "
            "Give the true unit with --voltage-unit"
        )
    return volts


def _amps(readings: Mapping[Quantity, Sequence[Reading]], options: LogOptions) -> Reading:
    amps, shunt = _only(readings, Quantity.CURRENT), _only(readings, Quantity.SHUNT)
    if shunt and shunt.scale and options.shunt_ohms:
        name = f"{shunt.name} over {options.shunt_ohms:g} ohms"
        return Reading(name, shunt.values, shunt.scale / options.shunt_ohms)
    if not amps:
        raise UserError(
            "it has neither a power nor a current column. Name one with --power or --current"
            + (", or give the shunt's resistance with --shunt-ohms" if shunt else "")
        )
    if not amps.scale:
        raise _no_unit(amps, Quantity.CURRENT)
    return amps


def _agree(first: Series, second: Series) -> bool:
    """By size alone: the chip's power has no sign. A few wild rows decide nothing."""
    both = ~np.isnan(first + second)
    if not both.any():
        return True
    sizes = (np.abs(each[both]) for each in (first, second))
    ours, theirs = (float(each.clip(max=np.quantile(each, 0.99)).mean()) for each in sizes)
    return abs(ours - theirs) <= AGREEMENT * theirs + min(AGREEMENT_WATTS, theirs / 2)


def _checked(
    power: Reading, product: Watts, volts: Reading, amps: Reading, notes: list[str]
) -> Reading:
    if power.scale and _agree(power.scaled, product.values):
        # An overflowed register reads far above anything that the other two ever give.
        wild = np.abs(power.scaled) > 5 * np.nanmax(np.abs(product.values), initial=0) + 1
        return power._replace(values=np.where(wild, np.nan, power.values))
    fitting = [scale for scale in _POWER_UNITS if _agree(power.values * scale, product.values)]
    if fitting and not power.scale:
        notes.append(
            f"{power.name!r} has no unit. It is read as {_POWER_UNITS[fitting[0]]}, which agrees "
            f"with {product.source}."
        )
        return power._replace(scale=fitting[0])
    cause = "Choose with --use power or --use volts-amps"
    if fitting:
        unit = _POWER_UNITS[fitting[0]]
        cause = f"They agree if power is in {unit}: give --power-unit {unit}. Or c{cause[1:]}"
    elif _agree(amps.scaled, power.values * (power.scale or amps.scale or 1) * volts.scaled):
        cause = (
            f"The two columns seem swapped: give --power {amps.name!r} --current {power.name!r} "
            f"with --power-unit and --current-unit. Or c{cause[1:]}"
        )
    stated = np.nanmean(power.values) * (power.scale or 1)
    raise UserError(
        f"power disagrees with volts times amps: {power.name!r} averages {stated:.4g}"
        f"{' W' if power.scale else ''}, and {product.source} {np.nanmean(product.values):.4g} W. "
        f"{cause}"
    )
