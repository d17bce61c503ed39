"""A scripted night whose every step can be audited, however often its supervisor was killed."""

import itertools
import re
from collections import Counter

from orchestrator.journal import events as e
from orchestrator.startup.create import create_run
from orchestrator.task.load.loader import load_task
from tests.fakes import bash, say
from tests.harness import SCORE, VALUE, note, wants_note, wants_summary


class ScriptedAgent:
    """Serves a model whose every command is different, and is counted in a file when it runs."""

    def __init__(self, lab, name, delay=0.0):
        self._delay = delay
        self._numbers = itertools.count(2)
        self.file = lab.root / f"ledger-{name}"
        self.provider = lab.serve(self._answer)

    def _answer(self, seen):
        if wants_note(seen):
            return note()
        if wants_summary(seen):
            return say("A summary.")
        number = next(self._numbers)
        scoring = "; score" if seen.turn == 1 else ""
        command = f"echo step-{number} >> {self.file}; echo {number} > value{scoring}"
        return bash(f"{command}; sleep {self._delay}", delay=self._delay)

    def audit_commands(self, events):
        runs = Counter(self.file.read_text().split() if self.file.exists() else [])
        assert set(runs.values()) <= {1}, "a command ran twice"
        assert len(runs) >= sum(isinstance(x, e.CallAnswered) and x.exit_code == 0 for x in events)

    def audit_spending(self, events, tokens):
        counts = Counter(map(type, events))
        assert counts[e.Requested] == counts[e.Replied] + counts[e.RequestFailed]
        assert len(self.provider.requests) <= counts[e.Requested]
        lost = sum(x.usage.tokens for x in events if isinstance(x, e.RequestFailed))
        assert tokens - lost <= self.provider.billed.tokens <= tokens


class Ledger(ScriptedAgent):
    def __init__(self, lab, steps=6, delay=0.0, name="run", **keys):
        super().__init__(lab, name, delay)
        self.lab, self.steps = lab, steps
        keys = {"budget": {"steps": steps}, "reset": {"steps": 3}, "score": SCORE} | keys
        self.folder = create_run(load_task(lab.task(VALUE, **keys)), lab.runs, name)

    def audit(self):
        """Assert all that a crash must not have changed."""
        lab, provider = self.lab, self.provider
        status = lab.status(self.folder.name)
        assert (status["state"], status["spent"]["steps"]) == ("finished", self.steps), status
        assert {i["note_origin"] for i in status["instances"]} == {"agent"}
        assert len(status["instances"]) == self.steps // 3
        assert provider.refusals == []
        self.audit_commands(self.events())
        self._audit_conversations()
        self.audit_spending(self.events(), status["spent"]["tokens"])
        lost = self.events(e.RequestFailed)
        assert len(provider.requests) <= self.steps + self.steps // 3 + len(lost)
        values = [a.value for a in self.events(e.Scored) if a.value is not None]
        assert status["best"] == max(values) == float((self.folder.best / "value").read_text())
        for instance in status["instances"]:
            assert self.folder.note(instance["number"]).read_text() == instance["note"] + "\n"

    def events(self, *kinds):
        return self.lab.events(*kinds, folder=self.folder)

    def _audit_conversations(self):
        owner = {
            re.search(r"step-\d+", replied.reply.calls[0].arguments["command"])[0]: replied.instance
            for replied in self.events(e.Replied)
            if replied.purpose == "work"
        }
        latest, before = 1, []
        for seen in self.provider.requests:
            instances = {owner[step] for step in re.findall(r"step-\d+", seen.raw)}
            assert len(instances) <= 1
            assert all(number >= latest for number in instances), "a wiped conversation came back"
            latest = max(instances, default=latest)
            messages = seen.body["messages"]
            assert not instances or messages[: len(before)] == before, "the prefix changed"
            before = messages
