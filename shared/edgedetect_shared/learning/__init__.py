"""Federated learning at one bit a parameter, without I/O. docs/learning.md explains the method."""

from edgedetect_shared.learning.client import local_step
from edgedetect_shared.learning.pace import should_rest
from edgedetect_shared.learning.server import apply_counts
from edgedetect_shared.learning.settings import PrivacySettings, TrainingSettings
from edgedetect_shared.learning.state import ClientState, GlobalState

__all__ = [
    "ClientState",
    "GlobalState",
    "PrivacySettings",
    "TrainingSettings",
    "apply_counts",
    "local_step",
    "should_rest",
]
