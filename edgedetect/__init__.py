"""EdgeDetect's public Python API. A mistake in what it is given raises `UserError`."""

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgedetect_shared.errors import UserError

if TYPE_CHECKING:
    from edgedetect.api.experiments import (
        Comparison,
        FinishedRun,
        Series,
        compare,
        experiment,
        report,
    )
    from edgedetect.api.learning import evaluate, simulate, train
    from edgedetect.api.options import MethodOptions
    from edgedetect.api.results import EvaluationResult, SimulationResult, TrainingResult
    from edgedetect_lab.data.scores import Scores
    from edgedetect_shared.learning.interfaces import (
        AdditiveCompression,
        Aggregation,
        Client,
        Compression,
        RoundInfo,
    )
    from edgedetect_shared.model.architecture import Architecture
    from edgedetect_shared.model.classifier import Model
    from edgedetect_shared.system.method import MethodError

__all__ = [
    "AdditiveCompression",
    "Aggregation",
    "Architecture",
    "Client",
    "Comparison",
    "Compression",
    "EvaluationResult",
    "FinishedRun",
    "MethodError",
    "MethodOptions",
    "Model",
    "RoundInfo",
    "Scores",
    "Series",
    "SimulationResult",
    "TrainingResult",
    "UserError",
    "compare",
    "evaluate",
    "experiment",
    "report",
    "scan",
    "simulate",
    "train",
    "write_flows",
]

# A name is imported at its first use, so that the command line starts without NumPy, and a daemon
# that loads a user's rule does not load the lab.
_NAMES_BY_MODULE = {
    "edgedetect.api.experiments": "Comparison FinishedRun Series compare experiment report",
    "edgedetect.api.learning": "evaluate simulate train",
    "edgedetect.api.options": "MethodOptions",
    "edgedetect.api.results": "EvaluationResult SimulationResult TrainingResult",
    "edgedetect_lab.data.scores": "Scores",
    "edgedetect_shared.learning.interfaces": (
        "AdditiveCompression Aggregation Client Compression RoundInfo"
    ),
    "edgedetect_shared.model.architecture": "Architecture",
    "edgedetect_shared.model.classifier": "Model",
    "edgedetect_shared.system.method": "MethodError",
}

if not TYPE_CHECKING:  # A type checker would otherwise accept every misspelt name.

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


FilePath = str | PathLike[str]


def scan(capture: FilePath, model: FilePath | None = None) -> list[dict[str, Any]]:
    """The incidents in a capture, as the EVE events that `edgedetect scan --json` prints."""
    from threadpoolctl import threadpool_limits

    from edgedetect_agent.detectors.interface import Surroundings
    from edgedetect_agent.incidents.eve import to_eve
    from edgedetect_agent.models.starter import load_detector_model
    from edgedetect_agent.pipeline.offline import scan_captures

    surroundings = Surroundings(load_detector_model(Path(model) if model else None))
    found = scan_captures([Path(capture)], surroundings)
    # The matrices are small: more threads only spin, and double the CPU time.
    with threadpool_limits(1, "blas"):
        return [to_eve(incident, pcap_filename=str(path)) for path, incident in found]


def write_flows(capture: FilePath, output: FilePath) -> None:
    """Write the CSV file that `edgedetect flows` does."""
    from edgedetect_agent.pipeline import offline

    offline.write_flows([Path(capture)], Path(output))
