"""MkDocs hooks, which let the pages link to one another as they lie in the repository.

A few pages are outside docs/, and are added to the site. A link to any other file there, such as
source code, is checked and then shown as a path, since the site does not hold that file.
"""

import logging
import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parent.parent

_IN_SITE = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "contributing.md",
    "examples/README.md": "examples.md",
    "examples/open/README.md": "open-problems.md",
}
_IN_REPOSITORY = {page: path for path, page in _IN_SITE.items()}
_CODE_OR_LINK = re.compile(
    r"(?ms)^```.*?^```|\[(?P<text>[^\[\]]*)\]\((?P<target>[^\s:#)]+)(?P<anchor>#[^\s)]*)?\)"
)

log = logging.getLogger("mkdocs.hooks")  # a warning here fails a strict build


def on_files(files: Files, config: MkDocsConfig) -> None:
    for path, page in _IN_SITE.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / path)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    here = page.file.src_uri
    folder = posixpath.dirname(_IN_REPOSITORY.get(here, f"docs/{here}"))

    def relink(link: re.Match[str]) -> str:
        if not link["target"]:
            return link[0]
        path = posixpath.normpath(posixpath.join(folder, link["target"]))
        if path in _IN_SITE or path.startswith("docs/"):
            there = _IN_SITE.get(path, path.removeprefix("docs/"))
            target = posixpath.relpath(there, posixpath.dirname(here) or ".")
            return f"[{link['text']}]({target}{link['anchor'] or ''})"
        if not (ROOT / path).exists():
            log.warning("%s links to %s, which does not exist.", here, path)
        return (
            f"`{path}`" if path.endswith(link["text"].strip("`/")) else f"{link['text']} (`{path}`)"
        )

    return _CODE_OR_LINK.sub(relink, markdown)
