"""The network of a sandbox that has an allow-list: a relay inside it, and a proxy outside."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.journal.events import REFUSED_HOSTS, HostOutcome
from orchestrator.sandbox.base import Sandbox, SandboxHooks
from orchestrator.sandbox.network.proxy import Proxy
from orchestrator.sandbox.network.relay import Relay, RelayFailed
from orchestrator.support.templates import message

_MOST_REFUSALS = 5  # for one command


class NetworkAccess:
    """Any kind of sandbox can own one: set `variables`, and call `ready` before each command."""

    def __init__(self, sandbox: Sandbox, items: tuple[str, ...], hooks: SandboxHooks) -> None:
        proxy = Proxy(items, self._on_host)
        self.variables = proxy.variables
        self._relay = Relay(sandbox, proxy.ports, proxy.serve)
        self._hooks = hooks
        self._watchers: dict[object, list[str]] = {}

    async def ready(self) -> None:
        """Without its relay a command can still run, and may be the one that repairs python3."""
        try:
            await self._relay.ready()
        except RelayFailed as error:
            self._hooks.on_relay_failure(error.said)

    def close(self) -> None:
        self._relay.close()

    @contextmanager
    def refusals(self) -> Iterator[list[str]]:
        """Collects why connections are refused while the block runs."""
        key = object()
        try:
            yield self._watchers.setdefault(key, [])
        finally:
            del self._watchers[key]

    def _on_host(self, host: str, outcome: HostOutcome) -> None:
        self._hooks.on_host(host, outcome)
        if outcome in REFUSED_HOSTS:
            why = message("network", outcome, host=host)
            for found in self._watchers.values():
                if why not in found and len(found) < _MOST_REFUSALS:
                    found.append(why)
