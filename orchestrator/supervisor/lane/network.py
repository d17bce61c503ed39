"""Journals what a sandbox with an allow-list does with its network."""

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.sandbox.base import SandboxConfig
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.support.templates import message
from orchestrator.support.text import one_line


class NetworkLog:
    """The hooks of one sandbox."""

    def __init__(self, log: LaneLog, config: SandboxConfig) -> None:
        self._log = log
        self._by = "agent" if config.resident else config.name.partition("-")[0]
        self._has_warned = False

    def on_host(self, host: str, outcome: e.HostOutcome) -> None:
        """Each host once, and only so many, since an agent can ask for any number of them."""
        host = self._log.journal.redact(host).lower()
        known = self._log.run_state.hosts.get((self._by, outcome), [])
        if host not in known and len(known) < e.MOST_HOSTS:
            self._log.record(e.HostRequested(self._by, host, outcome))

    def on_relay_failure(self, said: str) -> None:
        """Raises InputError if nothing has been spent yet."""
        said = one_line(said, 300)
        problem = f"The allow-list's relay did not start in the {self._by} sandbox ({said})."
        if not self._log.run_state.has_spent:
            raise InputError(
                f"{problem} It needs python3 there, before setup if setup has a list too. "
                "Use an image that has it, or set that network to true or false."
            )
        if not self._has_warned:
            self._has_warned = True
            self._log.record(e.Warned(f"{problem} Commands run with no network until it does."))
            if self._by == "agent":
                self._log.notify(message("network", "relay_failed"))
