"""Calls a method, and turns an exception or an unusable result into a clear message."""

from typing import Any

import numpy as np

from edgedetect_shared.model.arrays import Rows
from edgedetect_shared.system.method import FAILED, BaseMethod, MethodError, describe_failure


def call(method: BaseMethod, function: str, *arguments: object) -> Any:
    try:
        # The result is checked instead, so that the simulator is no stricter than a daemon.
        with np.errstate(all="ignore"):
            return getattr(method, function)(*arguments)
    except MethodError:
        raise
    except (Exception, SystemExit) as error:
        raise describe_failure(type(method).__name__, f"in {function}", error) from error


def fault(method: BaseMethod, problem: str) -> MethodError:
    return MethodError(f"{FAILED}{type(method).__name__} {problem}.")


def numbers(method: BaseMethod, what: str, values: object, shape: tuple[int, ...] | None) -> Rows:
    """`what` completes "The method Name ... an array", as in "returned from decode"."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise fault(method, f"{what} {type(values).__name__}, where an array of numbers is needed")
    if shape is not None and array.shape != shape:
        raise fault(method, f"{what} an array of shape {array.shape}, where {shape} is needed")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise fault(method, f"{what} an array that holds NaN or infinity")
    return array
