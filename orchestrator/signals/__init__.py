"""Signs that an agent is stuck, measured from its events at no cost in tokens."""

from orchestrator.signals.measures import FREE, Finding, read
from orchestrator.signals.steps import Step
from orchestrator.signals.trajectory import Trajectory

__all__ = ["FREE", "Finding", "Step", "Trajectory", "read"]
