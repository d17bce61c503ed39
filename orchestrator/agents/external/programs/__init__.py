"""The table of external agents, by `agent.name`. Each module has its launch and its log parser."""

from orchestrator.agents.external.programs import claude_code, codex, command, pi
from orchestrator.agents.external.programs.base import LaunchRequest, Program

__all__ = ["PROGRAMS", "LaunchRequest"]

PROGRAMS: dict[str | None, Program] = {
    None: Program(command.invoke),
    "pi": Program(pi.invoke, "pi", log_parser=pi.PiLogParser),
    "claude-code": Program(
        claude_code.invoke, "claude", claude_code.purpose_of, claude_code.ClaudeCodeLogParser
    ),
    "codex": Program(codex.invoke, "codex", codex.purpose_of, codex.CodexLogParser),
}
