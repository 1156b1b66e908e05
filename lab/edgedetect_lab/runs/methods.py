"""Tells methods apart by the settings of their runs."""

from collections.abc import Mapping, Sequence

from edgedetect_lab.runs.record import Run

Settings = Mapping[str, str | int | float]

# These change from run to run of one method, or describe a result rather than a choice.
_NOT_OF_THE_METHOD = "seed", "parameters", "upload bytes per round", "backdoor success"
# Their values explain themselves.
_SHOWN_BARE = "compression", "runs", "split", "changes", "data"


def method_settings(run: Run) -> dict[str, str]:
    chosen = {key: str(value) for key, value in run.settings.items()}
    chosen["runs"] = "simulated" if run.kind == "simulation" else "on daemons"
    return {key: value for key, value in chosen.items() if key not in _NOT_OF_THE_METHOD}


def common_settings(methods: Sequence[Settings]) -> dict[str, str | int | float]:
    return {
        key: value
        for key, value in methods[0].items()
        if all(each.get(key) == value for each in methods)
    }


def distinguishing_names(methods: Sequence[Settings]) -> list[str]:
    """Each is named by its compression rule, and by the other settings in which they differ."""
    if not methods:
        return []
    common, names = common_settings(methods), []
    for method in methods:
        keys = [key for key in method if key not in common and key != "compression"]
        parts = (str(method[key]) if key in _SHOWN_BARE else f"{key} {method[key]}" for key in keys)
        names.append(", ".join([str(method.get("compression", "a run")), *parts]))
    return names
