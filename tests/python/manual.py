"""What the Markdown pages hold: blocks of code, commands, links and headings."""

import re
from dataclasses import dataclass

from harness import ROOT

PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "docs/*.md", "bench/*.md", "examples/*.md", "tests/*/README.md")
    for path in sorted(ROOT.glob(pattern))
]
FENCE = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# How a command starts, where it stands in a sentence or a table.
INLINE_COMMAND = re.compile(
    r"(\w+=\S+ )*((pliant|python3?|pip|pytest|cmake|build/bin/\w+|\w+_tests) |scripts/\w|\.ci/)"
)


@dataclass(frozen=True)
class Command:
    line: str
    output: str | None = None
    """What the page shows it to print."""


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return FENCE.sub("", text_of(page))


def languages(page):
    return {language for language, _ in FENCE.findall(text_of(page))}


def blocks(page, language):
    return [code for found, code in FENCE.findall(text_of(page)) if found == language]


def block_commands(page):
    """In the page's order. An `sh` block is all commands, and in a `console` block each follows a `$`."""
    commands = []
    for language, code in FENCE.findall(text_of(page)):
        code = code.replace("\\\n", "")
        if language == "sh":
            commands += [Command(line) for line in code.splitlines()]
        elif language == "console":
            before, *runs = re.split(r"^\$ ", code, flags=re.MULTILINE)
            assert not before, f"{page}: a console block starts with '$ ', and other output is a text block"
            commands += [Command(*run.split("\n", 1)) for run in runs]
    bare = [Command(re.sub(r"(^|\s+)#.*", "", command.line).strip(), command.output) for command in commands]
    return [command for command in bare if command.line]


def inline_commands(page):
    spans = (" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page)))
    return [Command(span) for span in dict.fromkeys(spans) if INLINE_COMMAND.match(span)]


def links(page):
    without_code = re.sub(r"`[^`]+`", "", prose(page))
    return re.findall(r"(?:\]\(|<img src=\")([^)\"]+)", without_code)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
