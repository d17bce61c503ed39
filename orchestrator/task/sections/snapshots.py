"""The keys that bound what a run stores of its workspace."""

from typing import Self

from orchestrator.task.sections.base import Section
from orchestrator.task.sections.types import Patterns, Size

DEFAULT_MAX_SIZE = 20 << 30  # the loader applies it, so that a stored task without one has no cap


class SnapshotSpec(Section):
    """How much disk the snapshots may take, and what they leave out."""

    max_size: Size | None = None
    """Past this size, the oldest snapshots lose their largest files. Default: `20g`. Write `null`
    for no limit."""
    exclude: Patterns = ()
    """Paths to leave out of snapshots, and so out of scoring, `best/` and exports. A pattern
    without a slash applies at any depth."""

    def as_begun(self, begun: Self) -> Self:
        """The default cap is no edit to a run that has none, as those of earlier releases do."""
        is_unasked = begun.max_size is None and self.max_size == DEFAULT_MAX_SIZE
        return self.but(max_size=None) if is_unasked else self
