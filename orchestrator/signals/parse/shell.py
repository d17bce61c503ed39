"""A rough reading of a shell command: what it changes, and whether it runs, reads or waits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.signals.parse import edits
from orchestrator.signals.steps import Edit, Kind

_MOST_TOKENS = 200
_LONG_SLEEP = 10  # seconds; a shorter one only lets a server start

_TOKEN = re.compile(
    r"""\#[^\n]*
    | (?P<end>&&|\|\||[;|\n()]|&(?!>))
    | (?P<redirect>[0-9&]?>>?&?|<<<|<<-?|<)
    | (?P<word>(?:[^\s;|&()<>'"\\]++|'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\[^\n])++)""",
    re.VERBOSE | re.DOTALL,
)
_PREAMBLE = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[{}!]|do|done|then|else|fi|if|while|until"
    r"|env|sudo|time|timeout|nohup|setsid|nice|exec|xargs"
)
_LOG = re.compile(
    r"(?<![a-z])(logs?|out|err|output|progress|status|metrics|checkpoints?|ckpt)(?![a-z])"
    r"(?!\w*\.(py|[jt]sx?|rs|go|c|h|cpp|java)$)"
)
_WRITES = re.compile(r"""\.write_text\(|open\([^()\n]{1,200}, *['"]w['"]""")

_PROGRAMS: dict[Kind, str] = {
    "wait": "sleep wait wait-for watch ps pgrep jobs top nvidia-smi squeue sacct qstat",
    "read": "cat head tail less nl grep egrep rg awk sed ls find wc stat du diff",
    "other": "cd pwd echo printf tee date true : [ [[ test for export set sort uniq cut tr "
    "cp mv rm mkdir touch chmod git kill apply_patch",
}
_KINDS = {name: kind for kind, names in _PROGRAMS.items() for name in names.split()}


@dataclass
class Intent:
    """What a call sets out to do."""

    kind: Kind
    label: str
    key: int  # the same for calls that ask for the same thing
    changes: list[edits.Change] = field(default_factory=list)
    starts_job: bool = False
    reverts: bool = False  # puts files back as git has them


@dataclass
class _Simple:
    """One command of a list or pipeline."""

    words: list[str] = field(default_factory=list)  # from the program's name on
    stdin: str | None = None
    target: str | None = None
    appends: bool = False
    background: bool = False

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2] if self.words else ":"

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if not word.startswith("-")]


def is_log(path: str) -> bool:
    return bool(_LOG.search(path[-80:]))


def of_command(command: str) -> Intent:
    intent = Intent("other", command, hash(command.strip()))
    kinds = set[Kind]()
    slept = 0.0
    for simple in _split(command):
        if changes := _changes(simple):
            intent.changes += changes
            continue
        program = simple.program
        operands = simple.operands
        kind = _KINDS.get(program, "run")
        if kind == "read" and (program == "tail" or any(map(is_log, operands))):
            kind = "read_log"
        kinds.add(kind)
        slept += _seconds(operands[0]) if program == "sleep" and operands else 0
        intent.starts_job |= simple.background or program in ("sbatch", "qsub", "tmux", "screen")
        if program == "git" and operands:
            intent.reverts |= operands[0] in ("checkout", "restore", "reset", "revert", "stash")
    if intent.changes:
        kinds &= {"run"}
    elif slept >= _LONG_SLEEP and not intent.starts_job:
        kinds = {"wait"}
    ranked: tuple[Kind, ...] = ("run", "wait", "read_log", "read")
    intent.kind = next((kind for kind in ranked if kind in kinds), "other")
    return intent


def _seconds(word: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", word)
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1) if match else 0


def _changes(simple: _Simple) -> list[edits.Change]:
    program = simple.program
    operands = simple.operands
    text = simple.stdin
    if program == "apply_patch":
        return edits.patched(text or "".join(operands))
    if program == "patch" or (program == "git" and operands[:1] == ["apply"]):
        return [] if {"--check", "--stat", "--dry-run"} & {*simple.words} else [Edit("")]
    if program in ("sed", "perl") and any(
        re.match(r"-[Enprz0]*i|--in-place", word) for word in simple.words
    ):
        *scripts, path = operands or [""]
        return [edits.scripted(path, "\n".join(scripts))]
    if program.startswith("python") and _WRITES.search((text or " ".join(operands))[-2000:]):
        return [Edit("")]
    target = simple.target
    appends = simple.appends
    if program == "tee" and operands:
        target = operands[0]
        appends = "-a" in simple.words
    elif program in ("echo", "printf"):
        text = " ".join(operands).replace("\\n", "\n")
    elif program != "cat":
        return []
    if not target or text is None or target.startswith("/dev/"):
        return []
    return [edits.added(target, text) if appends else edits.rewritten(target, text)]


def _split(command: str) -> Iterator[_Simple]:
    line = [_Simple()]
    position = 0
    redirect = ""
    heredocs: list[tuple[_Simple, str]] = []
    for _ in range(_MOST_TOKENS):
        if not (token := _TOKEN.search(command, position)):
            break
        position = token.end()
        text = token[0]
        simple = line[-1]
        if token.lastgroup == "redirect":
            redirect = text
        elif token.lastgroup == "word":
            word = text[1:-1] if text[0] == text[-1] and text[0] in "'\"" else text
            if redirect in ("<<", "<<-"):
                heredocs.append((simple, word.lstrip("\\")))
            elif redirect in (">", ">>"):
                simple.target = word
                simple.appends = redirect == ">>"
            elif not redirect and (simple.words or not _PREAMBLE.fullmatch(word)):
                simple.words.append(word)
            redirect = ""
        elif token.lastgroup == "end":
            simple.background = text == "&"
            if text == "\n" and command[position - 2] == "\\":
                continue
            while text == "\n" and heredocs:
                reader, marker = heredocs.pop(0)
                reader.stdin, position = _heredoc(command, position, marker)
            line.append(_Simple())
    yield from (simple for simple in line if simple.words)


def _heredoc(command: str, start: int, marker: str) -> tuple[str, int]:
    """Its text, and where the command goes on."""
    closing = f"\n{marker}\n"
    end = f"{command}\n".find(closing, start - 1)
    return (command[start:], len(command)) if end < 0 else (command[start:end], end + len(closing))
