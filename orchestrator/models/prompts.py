"""The prompts that a task cannot replace, for code that has no run at hand."""

from functools import lru_cache

from orchestrator.support.templates import Templates

_TEMPLATES = Templates({})


@lru_cache  # some are needed for many messages of a thread, in every request
def shipped_prompt(name: str, /, **values: str) -> str:
    return _TEMPLATES.render(name, **values)
