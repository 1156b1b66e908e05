"""The limits that an experiment may put on each client's link to the broker."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from edgedetect_shared.errors import UserError

_RATE_UNITS = {
    f"{prefix}{unit}": factor
    for prefix, factor in (("", 1), ("k", 1e3), ("m", 1e6), ("g", 1e9))
    for unit in ("bit", "bit/s")
}
# Below this rate a TLS handshake times out. Above it, the emulator would be the limit.
RATE_RANGE = 8e3, 100e6
# Beyond these, TCP hardly holds a connection.
MAX_DELAY_SECONDS, MAX_LOSS = 1.0, 0.2


class Link(NamedTuple):
    """Each limit holds in each direction. `rate` is in bits a second, and `delay` in seconds."""

    rate: float | None = None
    delay: float = 0.0
    loss: float = 0.0

    @classmethod
    def parse(
        cls, rate: str | None = None, delay: str | None = None, loss: str | None = None
    ) -> Self:
        return cls(
            _quantity(rate, _RATE_UNITS, *RATE_RANGE, "a rate from 8kbit to 100mbit"),
            _quantity(delay, {"ms": 1e-3, "s": 1}, 0, MAX_DELAY_SECONDS, "a delay from 0ms to 1s")
            or 0.0,
            _quantity(loss, {"%": 0.01}, 0, MAX_LOSS, "a loss from 0% to 20%") or 0.0,
        )

    @property
    def is_limited(self) -> bool:
        return any(self)

    def settings(self) -> dict[str, str]:
        """As a report shows them."""
        texts = f"{(self.rate or 0) / 1e3:g} kbit/s", f"{self.delay * 1e3:g} ms"
        described = zip(self._fields, (*texts, f"{self.loss * 100:g}%"), self, strict=True)
        return {f"link {name}": text for name, text, limit in described if limit}


UNLIMITED = Link()


def _quantity(
    text: str | None, units: Mapping[str, float], least: float, most: float, wanted: str
) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(\S+)", str(text).strip().lower())
    if (
        found
        and found[2] in units
        and least <= (value := float(found[1]) * units[found[2]]) <= most
    ):
        return value
    raise UserError(f"A link takes {wanted}, written with its unit, and not {text!r}.")
