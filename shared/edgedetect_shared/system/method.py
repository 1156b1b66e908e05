"""What compression rules, aggregation rules and architectures share, and how their faults read."""

import traceback
from pathlib import Path
from typing import Any, ClassVar, Self

from edgedetect_shared.errors import UserError

# Every message about a faulty method begins with this, also in a fleet's status.
FAILED = "The method "


class MethodError(UserError):
    """A method raised an exception, returned something unusable, or is not loaded."""


class BaseMethod:
    """It remembers its constructor's arguments, so that a daemon can build an equal object."""

    # Whether its label changes with its file, so that all daemons must have the same code.
    label_has_digest: ClassVar[bool] = True
    constructor_arguments: tuple[list[object], dict[str, object]]

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        if (positional or named) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
        method = super().__new__(cls)
        object.__setattr__(method, "constructor_arguments", (list(positional), named))
        return method


def describe_failure(name: str, when: str, error: BaseException) -> MethodError:
    """Names the last line of the user's own code that ran."""
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not str(frame.f_globals.get("__name__")).startswith(("edgedetect", "importlib", "copy"))
    ]
    own = [line for file, line in frames if file == frames[0][0]]
    place = f" ({Path(frames[0][0]).name}, line {own[-1]})" if own else ""
    cause = f"{type(error).__name__}: {error}".rstrip(":. ")
    return MethodError(f"{FAILED}{name} failed {when}{place}: {cause}.")
