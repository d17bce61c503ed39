"""A model's limits, from whichever of the task, the server and its name can tell them."""

from urllib.parse import quote

from orchestrator.models.base import ModelLimits, Rejected
from orchestrator.models.claude import known_limits
from orchestrator.models.client import Client
from orchestrator.models.wire import Json, count

# llama.cpp also gives n_ctx_train, which is what the model could take and not what it was given.
_WINDOWS = ("max_input_tokens", "max_model_len", "meta.n_ctx", "n_ctx", "context_length")
_OUTPUTS = ("max_tokens", "max_output_tokens", "top_provider.max_completion_tokens")


async def find_limits(client: Client, path: str) -> ModelLimits:
    """`path` is that of the list of models. Raises Rejected."""
    spec = client.spec
    official = client.endpoint.official
    entry: Json = {}
    if official or spec.dialect == "anthropic":
        entry = await client.look_up(f"{path}/{quote(spec.name, safe='')}", must_exist=official)
    if not official and not _first(entry, _WINDOWS):
        entry = _listed(await client.look_up(path), spec.name) or entry
    if entry.get("lifecycle") == "retired":
        raise Rejected(f"{spec.name} has been retired. Put a current model in model.name.")
    known = known_limits(spec.name)
    return ModelLimits(
        spec.context_window or _first(entry, _WINDOWS) or known.context_window,
        _first(entry, _OUTPUTS) or known.max_output,
    )


def _listed(page: Json, name: str) -> Json:
    data = page.get("data")
    entries = [entry for entry in data if isinstance(entry, dict)] if isinstance(data, list) else []
    # llama.cpp serves its one model under any name.
    only = entries[0] if len(entries) == 1 else {}
    return next((entry for entry in entries if entry.get("id") == name), only)


def _first(entry: Json, paths: tuple[str, ...]) -> int | None:
    return next(filter(None, (count(entry, path) for path in paths)), None)
