"""Gets a note out of every instance: from its agent, else from a digest, else from code."""

from contextlib import suppress
from dataclasses import dataclass

from orchestrator.agents.base import Agent
from orchestrator.agents.conversation import AgentThread
from orchestrator.errors import Paused
from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_attempt
from orchestrator.journal.state.run import ENDINGS
from orchestrator.messages import Reply
from orchestrator.meter.admission import BudgetSpent
from orchestrator.models.base import Overflow, Rejected
from orchestrator.supervisor.context import RunPrompts
from orchestrator.supervisor.digest import digest, readable_bytes
from orchestrator.supervisor.handoff import note_format
from orchestrator.supervisor.handoff.note_facts import measured
from orchestrator.supervisor.handoff.note_format import Sections
from orchestrator.supervisor.judge import Judge
from orchestrator.supervisor.lane.conversations import Conversations
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.supervisor.limits import deadline
from orchestrator.support.aio import CutOff, run_until, when
from orchestrator.support.failpoints import crash_point
from orchestrator.support.files import write_whole
from orchestrator.support.templates import message
from orchestrator.support.text import size


@dataclass(frozen=True)
class NoteDraft:
    """A note before it is trimmed and the measured lines are added."""

    origin: e.NoteOrigin
    sections: Sections
    checked: bool = False


class NoteWriter:
    """Drafts the note of a lane's instance, and writes it to the journal and to notes/."""

    def __init__(
        self,
        log: LaneLog,
        sandbox: LaneSandbox,
        conversations: Conversations,
        judge: Judge,
        prompts: RunPrompts,
    ) -> None:
        self._log = log
        self._sandbox = sandbox
        self._conversations = conversations
        self._judge = judge
        self._prompts = prompts

    def _is_wanted(self) -> bool:
        task = self._log.task
        instance = self._log.instance
        # With resets off a note only closes the run, and a fork is not its close.
        is_for_nobody = not task.reset.enabled and instance.ended_by not in ENDINGS
        return "note" in task.carry and instance.note is None and not is_for_nobody

    async def draft(self) -> NoteDraft | None:
        """Replies are journalled, so after a crash this pays for none of them again."""
        if not self._is_wanted():
            return None
        if self._log.instance.spent.steps or self._log.instance.ended_by == "inherited":
            self._log.record(e.Busy("asking for the note"))
            if sections := await self._from_agent():
                repaired = await self._checked(sections) if self._log.task.note.check else None
                return NoteDraft("agent", repaired or sections, checked=bool(repaired))
            if sections := await self._from_digest():
                return NoteDraft("digest", sections)
        return NoteDraft("code", self._from_code())

    async def publish(self, draft: NoteDraft, attempt: e.Scored | None) -> None:
        sections = note_format.trim(draft.sections, self._log.task.note.max_tokens) | {
            "Measured": await measured(self._log, self._sandbox.current, attempt, draft.checked),
            note_format.PERSON: "\n".join(self._log.run_state.person_lines),
        }
        text = self._log.journal.redact(note_format.write(sections))
        crash_point("note")
        file = self._log.folder.note(self._log.instance.number)
        file.parent.mkdir(exist_ok=True)
        # File first: one that differs from the journal is taken for a person's edit.
        write_whole(file, f"{text}\n".encode())
        self._log.record(e.NoteWritten(draft.origin, text))

    def _values(self) -> dict[str, object]:
        task = self._log.task
        inherited = self._log.state.note
        return {
            "goal": task.goal,
            "words": note_format.words_for(task.note.max_tokens),
            "sections": task.note.sections,
            "inherited": inherited.text if inherited else self._log.run_state.given_notes,
        }

    async def _from_agent(self) -> Sections | None:
        aside = self._log.instance.threads.get("note")
        if self._log.instance.ended_by == "overflow" or (aside and not aside.parent):
            return None  # a digest is needed, or already under way
        if (
            self._log.task.agent.login
            and self._log.has_external_agent
            and not self._log.task.reset.enabled
        ):
            return None  # in direct mode, nothing can be asked aside
        agent: Agent | AgentThread
        templates = self._prompts
        if self._log.task.reset.enabled:
            agent = self._conversations.worker()
        else:  # the thread may go on, so it must not hear of this
            agent = self._conversations.thread("note")
            if aside is None:
                agent.branch_from(self._log.instance.thread)
        thread = agent.thread
        headings = self._log.task.note.sections
        if not thread.prompts["note"]:
            agent.tell("note", templates.render("note", **self._values()))
        while reply := await self._reply(agent):
            sections = note_format.parse(reply.text, headings)
            asked_twice = thread.prompts["note"] > 1
            missing = [heading for heading in headings if heading not in sections]
            fits = reply.stop != "length" and note_format.fits(
                sections, self._log.task.note.max_tokens
            )
            if not missing and (fits or asked_twice):
                return sections
            if asked_twice:
                break
            agent.tell("note", templates.render("note_again", missing=missing, **self._values()))
        return None

    async def _from_digest(self) -> Sections | None:
        writer = self._conversations.thread("note")
        if "note" not in self._log.instance.threads or writer.thread.parent:
            system = self._prompts.system("digest_system")
            if (question := self._affordable_digest(system)) is None:
                return None
            writer.begin(system, question)
        reply = await self._reply(writer)
        return self._whole(reply.text if reply else "")

    async def _checked(self, sections: Sections) -> Sections | None:
        """The note as a fresh judge repairs it, having compared it with what happened."""
        thread = self._log.instance.thread
        log = digest(
            thread.as_it_stood().messages, readable_bytes(self._log.run_state, thread, False)
        )
        scores = [describe_attempt(attempt) for attempt in self._log.instance.attempts[-100:]]
        values = self._values() | {
            "log": log,
            "scores": scores,
            "draft": note_format.write(sections),
        }
        return self._whole(await self._judge.ask("note", **values))

    def _whole(self, text: str) -> Sections | None:
        sections = note_format.parse(text, self._log.task.note.sections)
        return sections if len(sections) == len(self._log.task.note.sections) else None

    def _affordable_digest(self, system: str) -> str | None:
        thread = self._log.instance.thread
        most = readable_bytes(
            self._log.run_state, thread, self._log.instance.ended_by == "overflow"
        )
        for limit in (most, most // 4, most // 20):
            log = digest(thread.messages, limit)
            question = self._prompts.render("digest", log=log, **self._values())
            with suppress(BudgetSpent):
                self._conversations.allowance(size(system + question) * 11 // 10 + 1000, "note")
                return question
        return None

    async def _reply(self, agent: Agent | AgentThread) -> Reply | None:
        """The reply to the thread's last message, or None if none can be had in time."""
        if agent.thread.last_reply:
            return agent.thread.last_reply
        latest = self._log.clock.read() + self._log.task.note.timeout

        def too_late() -> bool:
            return self._log.clock.read() >= latest or deadline.has_reached(
                self._log.run_state, deadline.LAST_CALL
            )

        try:
            with self._log.clock.running():
                async with self._sandbox.jobs.charged():
                    return await run_until(when(too_late), agent.answer("note"))
        except (BudgetSpent, Overflow, CutOff):
            return None
        except Rejected as error:
            if not self._log.has_external_agent:
                raise
            self._log.record(e.Warned(f"A request for the note failed: {error}"))
            return None
        except Paused:
            if self._log.run_state.stop_requested:
                return None
            raise

    def _from_code(self) -> Sections:
        headings = self._log.task.note.sections
        inherited = note_format.parse(str(self._values()["inherited"]), headings)
        nothing = message("note_facts", "nothing")
        unchecked = message("note_facts", "inherited")
        lines: dict[str, list[str]] = {heading: [] for heading in headings}
        for attempt in [a for a in self._log.instance.attempts if a.by == "agent"][-10:]:
            heading = "Failures" if attempt.error and "Failures" in lines else headings[0]
            lines[heading].append(
                message("note_facts", "scored", attempt=describe_attempt(attempt))
            )
        for heading, claims in inherited.items():
            kept = [line for line in claims.splitlines() if line not in (nothing, unchecked)]
            lines[heading] += [unchecked, *kept] if kept else []
        return {heading: "\n".join(own) or nothing for heading, own in lines.items()}
