"""A type for options that take a number."""

import math
from typing import Any

import click


class FiniteRange(click.FloatRange):
    """Click's own range accepts nan, and infinity where a limit is left open."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number
