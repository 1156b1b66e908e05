"""The keyword arguments that several functions share, their checks, and what is made from them."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias, TypedDict, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from edgedetect.api.tables import Data, as_path, has_separate_labels
from edgedetect_lab.data.hold_out import HoldOut
from edgedetect_lab.data.reading import ReadingOptions
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning.interfaces import Aggregation, Compression
from edgedetect_shared.model.architecture import Architecture
from edgedetect_shared.system import own_code

MAX_CLIENTS = 10_000

Recipe: TypeAlias = Literal["default", "paper"]
EncoderName: TypeAlias = Literal["ramps", "paper", "paper-no-pca"]
Classes: TypeAlias = Literal["auto", "own", "binary", "seven"]
Encryption: TypeAlias = Literal[
    "none", "paillier", "paillier-3072", "paillier-per-coordinate", "ckks"
]
ArchitectureGiven: TypeAlias = str | Architecture | type[Architecture] | None
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Clients = Annotated[int, Meta(ge=1, le=MAX_CLIENTS)]
_Value = TypeVar("_Value")


class TableOptions(TypedDict, total=False):
    """How tables are read, and which rows are scored."""

    label: str | None
    classes: Classes
    keep: Sequence[str]
    drop: Sequence[str]
    test: Data | None
    test_split: str | None
    test_share: float | None


class MethodOptions(TypedDict, total=False):
    """How a federation trains."""

    split: str
    rounds: int
    recipe: Recipe
    encoder: EncoderName | None
    smote: bool | None
    compression: str | Compression | type[Compression] | None
    aggregate: str | Aggregation | type[Aggregation]
    architecture: ArchitectureGiven
    encryption: Encryption
    group_size: int
    dropout: float
    poison: str | None
    epsilon: float | None
    settings: Mapping[str, float | str]
    battery: Sequence[float]
    bandwidth: Sequence[float]


class FederationOptions(TableOptions, MethodOptions, total=False):
    pass


# What each plain option may be. The others are checked where they are used.
_KINDS: dict[str, Any] = {
    "label": str,
    "classes": Classes,
    "keep": tuple[str, ...],
    "drop": tuple[str, ...],
    "test_split": str,
    "test_share": Annotated[float, Meta(gt=0, lt=1)],
    "split": str,
    "rounds": Annotated[int, Meta(ge=1, le=100_000)],
    "recipe": Recipe,
    "encoder": EncoderName,
    "smote": bool,
    "encryption": Encryption,
    "group_size": Clients,
    "dropout": Annotated[float, Meta(ge=0, lt=1)],
    "poison": str,
    "epsilon": float,
    "settings": dict[str, float | int | str],
    "battery": tuple[float, ...],
    "bandwidth": tuple[float, ...],
}
_LISTS = "keep", "drop", "battery", "bandwidth"


def checked(name: str, value: _Value, kind: Any) -> _Value:
    try:
        plain = msgspec.to_builtins(value, enc_hook=_as_python)
        converted: _Value = msgspec.convert(plain, kind)
    except (msgspec.ValidationError, TypeError) as error:
        problem = re.sub(r" - at `.*", "", str(error))
        allowed = getattr(kind, "__args__", ()) if "enum" in problem else ()
        problem = f"Use one of {', '.join(allowed)}" if allowed else problem
        raise UserError(f"The argument {name} cannot be {value!r:.60}. {problem}.") from error
    return converted


def _as_python(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"A {type(value).__name__} is not allowed here")


def given(
    options: Mapping[str, Any], known: Collection[str], others: Collection[str] = ()
) -> dict[str, Any]:
    """The checked options, without those that are None. `others` are the named arguments."""
    if not isinstance(options, Mapping):
        raise UserError(
            f"A method is a dictionary of options, such as {{'compression': {options!r}}}."
        )
    chosen = {}
    for name, value in options.items():
        if name not in known:
            close = difflib.get_close_matches(name, [*known, *others], 1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise UserError(f"There is no argument {name} here.{hint}")
        if name in _LISTS and isinstance(value, str | int | float):
            value = [value]
        if value is not None:
            chosen[name] = checked(name, value, _KINDS[name]) if name in _KINDS else value
    return chosen


def reading_of(data: Data, options: Mapping[str, Any]) -> ReadingOptions:
    chosen = {
        name: options[name] for name in ("label", "classes", "keep", "drop") if name in options
    }
    if has_separate_labels(data):
        chosen.setdefault("label", "label")
    return ReadingOptions(**chosen)


def hold_out_of(options: Mapping[str, Any]) -> HoldOut:
    test = as_path(options["test"], "test data") if "test" in options else None
    return HoldOut(test, options.get("test_split"), options.get("test_share"))


def scenario_of(options: Mapping[str, Any], **more: Any) -> Scenario:
    chosen = {name: options[name] for name in MethodOptions.__annotations__ if name in options}
    for name in ("compression", "aggregate", "architecture"):
        if name in chosen:
            chosen[name] = own_code.name_of(chosen[name])
    changes = tuple(f"{name}={value}" for name, value in chosen.pop("settings", {}).items())
    scenario = Scenario(changes=changes, **chosen, **more)
    scenario.settings()  # Refuses a bad setting before any data is read.
    return scenario
