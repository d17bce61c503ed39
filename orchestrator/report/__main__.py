"""The child process in which a supervisor has a long run's pages written."""

import sys
from pathlib import Path

from orchestrator.journal.folder import RunFolder
from orchestrator.report.write import publish

publish(RunFolder(Path(sys.argv[1])))
