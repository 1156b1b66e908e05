"""An agent's part in its fleet. All of it but the link runs in a worker process."""

from edgedetect_agent.federation.config import FleetConfig
from edgedetect_agent.federation.link import FleetLink

__all__ = ["FleetConfig", "FleetLink"]
