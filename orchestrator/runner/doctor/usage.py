"""What a trial's replies show of reasoning, usage and caching. What was not seen is not judged."""

from collections.abc import Sequence

from orchestrator.journal import events as e
from orchestrator.messages import Thinking
from orchestrator.runner.doctor.result import DoctorResult
from orchestrator.runner.doctor.trial import CACHEABLE
from orchestrator.task.sections.model import ModelSpec


def check_reasoning(replies: Sequence[e.Replied], model: ModelSpec) -> DoctorResult:
    if any("</think>" in replied.reply.text for replied in replies):
        text = (
            "it arrives as ordinary text, so it would end up in notes. Have the server separate "
            "it, as vLLM does with --reasoning-parser."
        )
        return DoctorResult("warn", "reasoning", text)
    if any(map(_has_reasoning, replies[:-1])):
        text = "the model reasoned before its tool call, and the next request was accepted"
        return DoctorResult("ok", "reasoning", text)
    if _has_reasoning(replies[-1]):
        text = "the model reasoned only in its last reply, so sending reasoning back was not tried"
        return DoctorResult("note", "reasoning", text)
    effort = model.effort or "not set"
    text = f"none was seen (model.effort is {effort}). A model may skip it on an easy question."
    return DoctorResult("note", "reasoning", text)


def _has_reasoning(replied: e.Replied) -> bool:
    blocks = replied.reply.blocks
    return bool(replied.usage.thinking) or any(isinstance(block, Thinking) for block in blocks)


def _is_reported(replies: Sequence[e.Replied]) -> bool:
    return all(replied.usage.context and not replied.estimated for replied in replies)


def check_usage(replies: Sequence[e.Replied]) -> DoctorResult:
    if not _is_reported(replies):
        text = (
            "the server does not report it, so tokens and cost are estimated from the length of "
            "the text. Hidden reasoning is not counted, so also set budget.time or budget.steps."
        )
        return DoctorResult("warn", "usage", text)
    sent = sum(replied.usage.context for replied in replies)
    received = sum(replied.usage.output for replied in replies)
    text = f"the server reported {sent:,} input tokens and {received:,} output tokens"
    return DoctorResult("ok", "usage", text)


def check_caching(replies: Sequence[e.Replied], model: ModelSpec) -> DoctorResult:
    """Each request begins with the whole of the first, so that much could have been read."""
    if not _is_reported(replies):
        return DoctorResult("note", "caching", "cannot be seen, because no usage is reported")
    first = replies[0].usage
    read = max(replied.usage.cache_read for replied in replies[1:])
    seen = f"{min(read, first.context):,} of {first.context:,} repeated tokens came from the cache"
    if read >= first.context / 2:
        return DoctorResult("ok", "caching", seen)
    if model.cache == "off":
        return DoctorResult("note", "caching", f"{seen}, and model.cache is off")
    if first.context < CACHEABLE and not first.cache_write:
        text = (
            f"cannot tell. {seen}, but some providers cache no prompt under {CACHEABLE:,} tokens."
        )
        return DoctorResult("note", "caching", text)
    text = (
        f"{seen}, so a run may pay the full price for its whole context at every step. Some "
        "providers miss now and then, so try once more. Then check that the server, and any proxy "
        "in model.base_url, caches prompts and reports it."
    )
    return DoctorResult("warn", "caching", text)
