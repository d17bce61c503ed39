"""What the export tests share. Exports run in this process, except where the CLI is the point."""

import subprocess

from orchestrator.export.write import ExportRequest, export_run
from tests.harness import in_turn

_OWNER = ("-c", "user.name=Owner", "-c", "user.email=owner@example.invalid")


def git(folder, *arguments):
    command = ["git", *_OWNER, "-C", folder, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def repository(folder, files, *options):
    """Make a repository with one commit, and return that commit."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init", "--quiet", "--initial-branch=main", *options)
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--quiet", "-m", "Start")
    return git(folder, "rev-parse", "HEAD")


def work(lab, *commands, files=None, **keys):
    """Run one instance that gives these commands."""
    limits = {"budget": {"steps": len(commands)}, "reset": {"steps": 99}, "strategy": "blank"}
    return lab.run(in_turn(*commands), files, **limits | keys)


def export(lab, **wanted):
    """All that the export had to say."""
    done = export_run(lab.folder, ExportRequest(**wanted))
    return "\n".join(done.lines + done.warnings)


def subjects(folder, branch="out"):
    return git(folder, "log", "--reverse", "--format=%s", f"main..{branch}").splitlines()


def changes(folder, old="main", new="out"):
    listed = git(folder, "diff", "--name-status", "--no-renames", old, new)
    return listed.replace("\t", " ").splitlines()


def contents(folder):
    """Every file below a folder, with its time of change."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): (p.read_bytes(), p.stat().st_mtime_ns) for p in files}
