"""Pages to read in the morning: a report for each run, and an index of the runs folder."""

from orchestrator.report.refresh import kept_current

__all__ = ["kept_current"]
