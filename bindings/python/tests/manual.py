"""Finds the manual's examples and links. CONTRIBUTING.md says how examples are marked."""

import dataclasses
import re
import textwrap

from helpers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*/*.md")])

_BLOCK = re.compile(
    r"^(?: *<!-- example: (?P<mark>[^\n]*?) -->\n)?"
    r"(?P<fence> *```)(?P<language>[^\n]*)\n(?P<source>.*?)^(?P=fence)$",
    re.M | re.S,
)


@dataclasses.dataclass(frozen=True)
class Example:
    page: str
    line: int
    language: str
    source: str
    mark: str | None  # Why it is not run.

    def __str__(self):
        return f"{self.page}:{self.line}"


def examples(page, text):
    return [
        Example(
            page,
            text.count("\n", 0, block.start("fence")) + 1,
            block["language"],
            textwrap.dedent(block["source"]),
            block["mark"],
        )
        for block in _BLOCK.finditer(text)
    ]


def _prose(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))


def _anchors(page):
    titles = re.findall(r"^#+ (.*)", _prose(page), re.M)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "", _prose(page))
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in _anchors(target)):
            broken.append(link)
    return broken
