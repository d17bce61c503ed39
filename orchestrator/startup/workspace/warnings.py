"""Finds what worked in the user's folder and will not work in the sandbox."""

import os
import posixpath
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from orchestrator.sandbox.base import WORKSPACE, Sandbox
from orchestrator.support.text import one_line
from orchestrator.task.sections.sandbox.spec import AS_IN_IMAGE, SandboxSpec
from orchestrator.task.sections.types import split_mount

_MOST_NAMED = 3
# Prints the first file that asks for the filter, and then what the sandbox lacks.
_LFS_CHECK = """
command -v git >/dev/null || exit 0
find . -name .git -prune -o -name .gitattributes -type f \\
    -exec grep -l '^[^#]*filter=lfs' {} + 2>/dev/null | head -n 1 | grep . || exit 0
if ! git lfs version >/dev/null 2>&1; then echo program
elif ! git config filter.lfs.clean >/dev/null; then echo filter; fi
"""
_LFS_REMEDIES = {
    "program": "the sandbox has no git-lfs. Install it in the image, or in `setup`: "
    "`apt-get update && apt-get install -y git-lfs`.",
    "filter": "git-lfs is not turned on in the sandbox. Add `git lfs install` to `setup`.",
}


def symlink_warnings(workspace: Path, links: Sequence[Path], sandbox: SandboxSpec) -> list[str]:
    """`links` are relative to `workspace`, which is the copy."""
    workdir = sandbox.workdir if sandbox.workdir and sandbox.workdir != AS_IN_IMAGE else WORKSPACE
    provided = [split_mount(mount)[1] for mount in sandbox.mounts]
    provided += [workdir] if sandbox.capabilities.isolated else []
    leaving = {}
    for link in sorted(links):
        if not os.path.islink(workspace / link):  # it has been left out since
            continue
        written = os.readlink(workspace / link)
        inside = PurePosixPath(posixpath.normpath(posixpath.join(workdir, link.parent, written)))
        stays = Path(os.path.realpath(workspace / link)).is_relative_to(workspace.resolve())
        # A link to another link is not the one to mend.
        is_relay = not posixpath.isabs(written) and inside.is_relative_to(workdir)
        if not (stays or is_relay or any(map(inside.is_relative_to, provided))):
            leaving[f"{link} -> {written}"] = inside
    if not leaving:
        return []
    named = ", ".join(one_line(link, 200) for link in list(leaving)[:_MOST_NAMED])
    more = f" and {len(leaving) - _MOST_NAMED} more" if len(leaving) > _MOST_NAMED else ""
    opening = "A symlink leaves" if len(leaving) == 1 else "Symlinks leave"
    found = f"{opening} the workspace: {named}{more}. What it points at is not copied"
    if not sandbox.capabilities.isolated:
        return [
            f"{found}: through an absolute link the agent can change your own files, and a "
            "relative one is broken. Replace the link with the files."
        ]
    example = one_line(str(next(iter(leaving.values()))), 200)
    return [
        f"{found}, so the agent will not find it. Replace the link with the files, or mount "
        f'them: `sandbox.mounts: ["/path/to/the/files:{example}"]`.'
    ]


async def lfs_warnings(sandbox: Sandbox) -> list[str]:
    """Call it with the agent's sandbox, after `setup`, which may have installed git-lfs."""
    outcome = await sandbox.run(_LFS_CHECK, limit=4000)
    file, _, lacking = outcome.text.strip().rpartition("\n")
    if lacking not in _LFS_REMEDIES:
        return []
    return [
        f"{one_line(file.removeprefix('./'))} puts files in Git LFS, so the agent's git commands "
        f"may fail, or replace those files with pointers: {_LFS_REMEDIES[lacking]}"
    ]
