"""Tells methods apart by the settings of their runs."""

from collections.abc import Mapping, Sequence

from edgedetect_lab.runs.record import Run

Settings = Mapping[str, str | int | float]

# These change from run to run of one method, or describe a result rather than a choice.
_NOT_OF_THE_METHOD = "seed", "parameters", "upload bytes per round", "backdoor success"
# Their values explain themselves.
_SHOWN_BARE = "compression", "runs", "split", "changes", "data"
# These tell apart tables, and a user's classes, that have the same name.
DATA_CHECKSUM, CODE_CHECKSUM = _CHECKSUMS = "data checksum", "code checksum"
_OF_THE_FILES = "data", "test", "labels", *_CHECKSUMS


def method_settings(run: Run) -> dict[str, str]:
    chosen = {key: str(value) for key, value in run.settings.items()}
    chosen["runs"] = "simulated" if run.kind == "simulation" else "on daemons"
    return {key: value for key, value in chosen.items() if key not in _NOT_OF_THE_METHOD}


def differ_only_in_files(one: Settings, other: Settings) -> bool:
    return all(one.get(key) == other.get(key) or key in _OF_THE_FILES for key in {*one, *other})


def common_settings(methods: Sequence[Settings]) -> dict[str, str | int | float]:
    return {
        key: value
        for key, value in methods[0].items()
        if all(each.get(key) == value for each in methods)
    }


def distinguishing_names(methods: Sequence[Settings]) -> list[str]:
    """Each is named by its compression rule, and by the other settings in which they differ.

    A checksum is shown only where nothing else tells two methods apart.
    """
    if not methods:
        return []
    hidden = {*common_settings(methods), "compression", *_CHECKSUMS}
    plain = [_name(method, [key for key in method if key not in hidden]) for method in methods]
    names = []
    for method, name in zip(methods, plain, strict=True):
        namesakes = [each for each, other in zip(methods, plain, strict=True) if other == name]
        shown = set(_CHECKSUMS) - set(common_settings(namesakes))
        names.append(_name(method, [key for key in method if key not in hidden - shown]))
    return names


def _name(method: Settings, keys: Sequence[str]) -> str:
    parts = (str(method[key]) if key in _SHOWN_BARE else f"{key} {method[key]}" for key in keys)
    return ", ".join([str(method.get("compression", "a run")), *parts])
