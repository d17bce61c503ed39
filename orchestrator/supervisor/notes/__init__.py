"""The note that an instance leaves for the next."""

from orchestrator.supervisor.notes.drafting import draft, publish

__all__ = ["draft", "publish"]
